"""rq ingest --watch: a line per new step."""

import shlex
import sys
import time
from collections.abc import Sequence
from contextlib import closing, suppress

from rq.cli.database import current_path, runner, workers
from rq.cli.results import Results
from rq.core.errors import Error
from rq.core.report import Kind, Row
from rq.core.wording import number, plural, steps_in_words
from rq.ingest import commands
from rq.ingest.options import IngestOptions
from rq.ingest.summary import Summary
from rq.output.ingest_report import ProgressObserver, warnings
from rq.output.text import inert, say
from rq.query.filters.filter import Filter

_STEPS_AT_FIRST_LOOK = 10


def follow(paths: Sequence[str], options: IngestOptions, index: bool, results: Results) -> None:
    if results.path or results.format not in ("table", "jsonl"):
        raise Error("--watch prints lines as they come: use it plain, or with --json")
    say(f"Watching {', '.join(paths) or 'what was ingested before'}. Ctrl-C stops.")
    observer, said = ProgressObserver(), set()
    with (
        suppress(KeyboardInterrupt),
        closing(observer),
        closing(commands.watch(current_path(), workers(), paths or None, options, index, observer)) as looks,
    ):
        for look, summary in enumerate(looks):
            observer.close()
            summary.unfinished = 0  # The usual state of a live run
            _print_new_steps(summary, results, _STEPS_AT_FIRST_LOOK if results.is_table and not look else None)
            for line in (*warnings(summary, shlex.join(paths)), *summary.errors):
                if line not in said or summary.rewritten or summary.rejected:
                    say(line)
                said.add(line)


def _print_new_steps(summary: Summary, results: Results, most: int | None) -> None:
    if not summary.steps:
        return
    with runner().select(Filter()) as selection:
        steps = [step for step in selection.steps if step.name in summary.steps][-most if most else 0 :]
        healths = [selection.health(step) for step in steps]
    for step, health in zip(steps, healths, strict=True):
        row: Row = {"run": step.run, "split": step.split, "step": step.number, "rollouts": health.rollouts}
        if results.is_table:
            score = "no scores" if health.scores.mean is None else f"mean score {number(health.scores.mean)}"
            place = f"{step.run} · {step.split} · {steps_in_words(step.number, None)}"
            print(inert(f"{time.strftime('%H:%M:%S')}  {place}  {plural(health.rollouts, 'rollout')}  {score}"))
        else:
            row["score_mean"] = health.scores.mean
            results.write(dict.fromkeys(row, Kind.UNKNOWN), [row])
    sys.stdout.flush()
