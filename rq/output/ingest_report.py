"""What an ingest has to say when it is done."""

from collections.abc import Iterator, Sequence
from os.path import basename
from typing import TYPE_CHECKING

from rq.core.commands import command_line
from rq.core.jsontext import as_text
from rq.core.wording import listing, plural, shortened, steps_in_words
from rq.output.text import inert

if TYPE_CHECKING:
    from rq.api import Rollout
    from rq.ingest.summary import Summary

_MOST_RUNS_LISTED, _GUESS_WIDTH = 20, 63


def outcome_lines(summary: "Summary", database: str, seconds: float) -> Iterator[str]:
    if summary.rollouts:
        added = f"{plural(summary.rollouts, 'rollout')} from {plural(summary.files, 'file')}"
        yield f"Added {added} to {database} in {seconds:.1f} s."
    elif not summary.logs:
        yield f"No new rollouts: {database} is up to date with {plural(summary.files + summary.unchanged, 'file')}."
    runs = summary.runs()
    width = max((len(row["run"]) for row in runs[:_MOST_RUNS_LISTED]), default=0)
    for row in runs[:_MOST_RUNS_LISTED]:
        steps = steps_in_words(row["first_step"], row["last_step"])
        yield inert(f"  {row['run']:<{width}}  {row['split']:<5} {row['rollouts']:>9,}  {steps}")
    if len(runs) > _MOST_RUNS_LISTED:
        yield f"  and {len(runs) - _MOST_RUNS_LISTED:,} more; 'rq info' lists them"
    if summary.logs:
        runs_of_logs = inert(f", for {listing(summary.runs_of_logs, 5)}" if summary.runs_of_logs else "")
        yield f"Read {plural(summary.scalars, 'value')} of metrics from {plural(summary.logs, 'log')}{runs_of_logs}."
    for joined in summary.joined[:_MOST_RUNS_LISTED]:
        prompts = f"{joined.matched:,} of {plural(joined.prompts, 'prompt')} of {joined.run} ({joined.split})"
        yield inert(f"Found {prompts} in the data set{f', by {joined.by_id}' if joined.by_id else ''}.")


def guess_lines(rollout: "Rollout") -> Iterator[str]:
    """Show a rollout as rq understood it, so that a misreading is seen at once."""
    yield f"rq doesn't know this layout, so check how it read the first rollout of {inert(basename(rollout.source))}:"
    for name in ("input", "output", "ground_truth", "score", "step"):
        value = getattr(rollout, name)
        yield inert(f"  {name:<12}  {'(none)' if value is None else shortened(as_text(value), _GUESS_WIDTH)}")
    yield "If that is wrong, ingest again with --map FIELD=KEY."


def warnings(summary: "Summary", paths: Sequence[str], database: str) -> Iterator[str]:
    yield from summary.problems
    losses = ((summary.rejected, "record", "rejected"), (summary.unreadable, "file", "unreadable"))
    if lost := [f"{plural(count, noun)} {what}" for count, noun, what in losses if count]:
        yield f"{' and '.join(lost)}."
    for reason, count in summary.skipped.most_common():
        yield f"Skipped {plural(count, 'file')}: {reason}."
    for run, count in summary.rewritten.items():
        yield f"{plural(count, 'file')} rewritten; the earlier attempt is kept as the run '{run}'."
    for count, noun, what in (
        (summary.unfinished, "file", "unfinished: a last record is loaded once it is complete."),
        (summary.filler, "filler row", "left out."),
        (summary.copies, "rollout", "saved twice, and counted once."),
        (summary.replaced, "record", "with invalid UTF-8, now U+FFFD. Was the file saved in another encoding?"),
    ):
        if count:
            yield f"{plural(count, noun)} {what}"
    for joined in summary.joined:
        for count, what in ((joined.unmatched, "no row"), (joined.ambiguous, "several rows")):
            if count:
                yield f"{joined.run} ({joined.split}): the data set has {what} for {plural(count, 'prompt')}."
    for note in summary.notes:
        yield f"Note: {note}"
    if summary.wanted_tokenizer:
        command = command_line(["ingest", *paths, "--tokenizer", summary.wanted_tokenizer], database)
        yield f"To decode the token ids: {command}"
