"""The likeliest reason why a filter found nothing."""

from collections.abc import Iterator
from itertools import islice

from rq.query.selection import Selection
from rq.store.record import in_refs


def why_empty(selection: Selection) -> str:
    return "Nothing found" + "".join(f"; {reason}" for reason in islice(_reasons(selection), 2)) + "."


def _reasons(selection: Selection) -> Iterator[str]:
    db, chosen = selection.db, selection.filter
    if not selection.run_steps:
        yield "the database has no current rollouts. Add some with 'rq ingest PATH'"
        return
    if not selection.steps:
        in_split = [step for step in selection.run_steps if not chosen.splits or step.split in chosen.splits]
        numbers = sorted({step.number for step in in_split if step.number is not None})
        if not in_split:
            yield f"there is no {chosen.splits[0]} split"
        elif len(numbers) > 8:
            yield f"the steps run from {numbers[0]} to {numbers[-1]}"
        else:
            yield f"the steps are {', '.join(map(str, numbers))}" if numbers else "these dumps record no step"
        return
    rows = f"FROM entries WHERE step {in_refs(step.ref for step in selection.steps)}"
    if chosen.request_ids and not db.value(f"SELECT 1 {rows} AND request_id IS NOT NULL"):
        yield "this run has no request ids (verl writes them rarely). 'rq show' takes the ids that rq prints"
    if chosen.scores:
        low, high = db.execute(f"SELECT min(score), max(score) {rows}").fetchone()
        yield "nothing here has a score" if low is None else f"scores run from {low:g} to {high:g}"
    if chosen.texts or chosen.searches:
        if not db.value(f"SELECT 1 {rows} AND chars IS NOT NULL"):
            yield "these rollouts have no text; 'rq info' says why"
        if chosen.scope in ("output", "model"):
            yield "searched outputs only; try --in input"
        if chosen.searches:
            yield "search matches whole words; 'rq find TEXT' matches any text"
        elif not chosen.ignore_case:
            yield "-i ignores case"
