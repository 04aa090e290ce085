"""The command `rq search`."""

import click

from rq.api import FilterKeywords, parse_filter
from rq.cli.find import list_rollouts
from rq.cli.options import query_command
from rq.cli.results import Results


@query_command()
@click.argument("query")
def search(filters: FilterKeywords, results: Results, query: str) -> int:
    """Search by words, best match first.

    Case and punctuation are ignored. QUERY may have "a phrase", pre*, AND, OR, NOT, brackets and NEAR(a b, 5).
    Chinese, Japanese and bare punctuation are matched as exact text. A word that is fused to Chinese, as in
    调用exit函数, is not a word here; 'rq find' finds it.

    JSON keys: id run split step score request_id group_id prompt_id advantage input output ground_truth stop_reason
    tokens chars repetition source position extra snippet.

    \b
    Examples:
      rq search 'sys.exit(0)'
      rq search '"give up" OR impossible' --step last
      rq search 'assert* NOT passed' --in model
    """
    return list_rollouts(parse_filter(filters, query=query), results, ranked=True)
