"""The command `rq metrics`."""

from functools import partial

import click

from rq.api import FilterKeywords
from rq.cli.database import database
from rq.cli.options import query_command
from rq.cli.results import Results


@query_command(has_page=True)
@click.argument("names", metavar="[NAME]...", nargs=-1)
def metrics(filters: FilterKeywords, results: Results, names: tuple[str, ...]) -> int:
    """The trainer's metrics: a row for each, or with NAME a row per step.

    A NAME is the log's own name, a glob, or a meaning: entropy, kl, grad_norm, clip_fraction, learning_rate,
    response_length, truncated, reward or mismatch. A terminal charts them. A filter on rollouts keeps the steps that
    have such a rollout.

    JSON keys: run name meaning steps first last min max nonfinite; with NAME, run step and each NAME.

    \b
    Examples:
      rq metrics
      rq metrics entropy grad_norm
      rq metrics 'val-core/*' --run exp1
      rq metrics reward kl -o curves.html
    """
    from rq.output.step_reports import metrics_blocks

    report = database().metrics(names, **results.keywords(filters, screenful=None))
    return results.report(report, partial(metrics_blocks, report))
