"""The likeliest reason why a filter found nothing, or less than there is."""

import re
from collections.abc import Iterator
from itertools import chain, islice

from rq.query.filtered_rows import FilteredRows
from rq.query.filters.conditions import Lookup
from rq.query.filters.filter import SCOPES_OF_PARTS, Filter
from rq.store.conversations import with_escapes
from rq.store.entries import id_of
from rq.store.sql import in_refs

_NEVER_ESCAPED = re.compile(r"[ !#-\[\]-~]*")
_MOST_ROWS, _MOST_CHARS = 1000, 16 << 20  # To look at for a hint


def hint_about(rows: FilteredRows, found_any: bool) -> str | None:
    """What to tell the user beside an answer: why nothing was found, or else what a search has missed."""
    return missed_in_calls(rows) if found_any else why_empty(rows)


def why_empty(rows: FilteredRows) -> str:
    if missed := missed_in_calls(rows):
        return f"Nothing found. {missed}"
    return "; ".join(["Nothing found", *reasons_for_nothing(rows)]) + "."


def reasons_for_nothing(rows: FilteredRows) -> list[str]:
    """The one or two likeliest reasons why no row passed, each as a clause."""
    return list(islice(_reasons(rows), 2))


def json_may_escape(text: str) -> bool:
    return not _NEVER_ESCAPED.fullmatch(text)


def missed_in_calls(rows: FilteredRows) -> str | None:
    """Return a warning if JSON escapes in the latest tool calls hide matches from a search."""
    chosen = rows.filter
    tests = [t for t in chosen.texts if t.is_regex or json_may_escape(t.text)]
    if chosen.scope not in ("output", "any") or not (tests or chosen.searches):
        return None
    refs = _latest_with_escapes(rows)[0]
    among = chosen._replace(texts=(), searches=(), conditions=(Lookup(f"e.ref {in_refs(refs)}"), *chosen.conditions))
    questions = [among._replace(texts=(test._replace(is_wanted=True),)) for test in tests]
    questions += [among._replace(searches=(query,)) for query in chosen.searches]
    for question in questions if refs else ():
        in_calls = _passing(rows, question._replace(scope="calls"))
        if in_calls and (missed := in_calls - _passing(rows, question)):
            example = id_of(rows.db, min(missed))
            return f"JSON escapes hide matches in tool calls, as in {example}; --in calls or --in model finds them."
    return None


def _latest_with_escapes(rows: FilteredRows) -> tuple[list[int], bool]:
    """The refs of the latest rows whose calls have escapes, up to a limit, and whether those are all there are."""
    refs: list[int] = []
    size = 0
    for ref, chars in with_escapes(rows.db, [step.ref for step in reversed(rows.steps)]):
        if len(refs) >= _MOST_ROWS or size >= _MOST_CHARS:
            return refs, False
        refs.append(ref)
        size += chars
    return refs, True


def _passing(rows: FilteredRows, chosen: Filter) -> set[int]:
    return set(chain.from_iterable(FilteredRows(rows.db, chosen).unordered()))


def _reasons(rows: FilteredRows) -> Iterator[str]:
    chosen = rows.filter
    if not rows.run_steps and rows.runs:
        yield "there are no rollouts here, only the trainer's metrics, which 'rq metrics' lists"
    elif not rows.run_steps:
        yield "the database has no current rollouts. Add some with 'rq ingest PATH'"
    elif chosen.only_steps == ():
        yield "an empty list selects nothing"
    elif not rows.steps:
        yield _why_no_steps(rows)
    else:
        yield from dict.fromkeys(filter(None, (condition.why_none(rows) for condition in chosen.conditions)))
        if chosen.texts or chosen.searches:
            yield from _about_text(rows)


def _why_no_steps(rows: FilteredRows) -> str:
    splits = rows.filter.splits
    in_split = [step for step in rows.run_steps if not splits or step.split in splits]
    numbers = sorted({step.number for step in in_split if step.number is not None})
    if not in_split:
        return f"there is no {splits[0]} split"
    if len(numbers) > 8:
        return f"the steps run from {numbers[0]} to {numbers[-1]}"
    return f"the steps are {', '.join(map(str, numbers))}" if numbers else "these dumps record no step"


def _about_text(rows: FilteredRows) -> Iterator[str]:
    chosen = rows.filter
    if not rows.db.value(f"SELECT 1 FROM entries AS e WHERE {rows.in_steps} AND chars IS NOT NULL"):
        yield "these rollouts have no text; 'rq info' says why"
    if chosen.scope in ("output", "any") and not _latest_with_escapes(rows)[1]:
        yield "tool calls have JSON escapes here, which --in calls decodes"
    if chosen.scope in ("output", "model"):
        yield "searched outputs only; try --in input"
    elif chosen.scope in SCOPES_OF_PARTS:
        yield f"searched only --in {chosen.scope}"
    if chosen.searches:
        yield "search matches whole words; 'rq find TEXT' matches any text"
    elif not chosen.ignore_case:
        yield "-i ignores case"
