"""The likeliest reason why a filter found nothing."""

from collections.abc import Iterator
from itertools import islice

from rq.query.passing import PassingRows


def why_empty(rows: PassingRows) -> str:
    return "Nothing found" + "".join(f"; {reason}" for reason in islice(_reasons(rows), 2)) + "."


def _reasons(rows: PassingRows) -> Iterator[str]:
    chosen = rows.filter
    if not rows.run_steps:
        yield "the database has no current rollouts. Add some with 'rq ingest PATH'"
    elif chosen.only_steps == ():
        yield "an empty list selects nothing"
    elif not rows.steps:
        yield _why_no_steps(rows)
    else:
        yield from dict.fromkeys(filter(None, (condition.why_none(rows) for condition in chosen.conditions)))
        if chosen.texts or chosen.searches:
            yield from _about_text(rows)


def _why_no_steps(rows: PassingRows) -> str:
    splits = rows.filter.splits
    in_split = [step for step in rows.run_steps if not splits or step.split in splits]
    numbers = sorted({step.number for step in in_split if step.number is not None})
    if not in_split:
        return f"there is no {splits[0]} split"
    if len(numbers) > 8:
        return f"the steps run from {numbers[0]} to {numbers[-1]}"
    return f"the steps are {', '.join(map(str, numbers))}" if numbers else "these dumps record no step"


def _about_text(rows: PassingRows) -> Iterator[str]:
    chosen = rows.filter
    if not rows.db.value(f"SELECT 1 FROM entries AS e WHERE {rows.in_steps} AND chars IS NOT NULL"):
        yield "these rollouts have no text; 'rq info' says why"
    if chosen.scope in ("output", "model"):
        yield "searched outputs only; try --in input"
    if chosen.searches:
        yield "search matches whole words; 'rq find TEXT' matches any text"
    elif not chosen.ignore_case:
        yield "-i ignores case"
