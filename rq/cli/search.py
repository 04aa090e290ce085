"""The command `rq search`."""

import click

from rq.api import FilterKeywords, parse_filter
from rq.cli.find import list_matches, list_rollouts, matches_option
from rq.cli.options import query_command
from rq.cli.results import Results


@query_command(has_page=True)
@click.argument("query")
@matches_option
def search(filters: FilterKeywords, results: Results, query: str, matches: bool) -> int:
    """Search by words, best match first.

    Case and punctuation are ignored. QUERY may have "a phrase", pre*, AND, OR, NOT, brackets and NEAR(a b, 5).
    Chinese, Japanese and bare punctuation are matched as exact text. A word that is fused to Chinese, as in
    调用exit函数, is not a word here; 'rq find' finds it.

    JSON keys: id run split step score request_id group_id prompt_id advantage input output ground_truth stop_reason
    tokens chars repetition source position extra snippet. With --matches: id turn part tool snippet.

    \b
    Examples:
      rq search 'sys.exit(0)'
      rq search '"give up" OR impossible' --step last
      rq search 'assert* NOT passed' --in model
    """
    return (list_matches if matches else list_rollouts)(parse_filter(filters, query=query), results, ranked=True)
