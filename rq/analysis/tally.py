"""The commonest values of a field or of a regex capture, or a histogram of a continuous field."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

from rq.analysis.row_order import fill
from rq.core import jsontext
from rq.core.errors import QueryError
from rq.core.report import RUN_AND_SPLIT, Kind, Kinds, Report, Row
from rq.query import columns
from rq.query.columns import EACH_VALUE, FIRST_ENTRY, ROLLOUTS, SCORE
from rq.query.fields.field import Field
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.slicing import Slicing, bin_edges, bin_width, is_continuous, key_of_rollout
from rq.store.entries import id_of

_BINS = 16
_APART: dict[str | None, Kinds] = {None: {}, "run": RUN_AND_SPLIT, "step": {**RUN_AND_SPLIT, "step": Kind.STEP}}
_STATISTICS = {"rollouts": Kind.INTEGER, "score_mean": Kind.NUMBER, "example_id": Kind.ID}
_FIGURES = (ROLLOUTS, f"avg({SCORE})", FIRST_ENTRY)
_COMMONEST_FIRST = (f"{ROLLOUTS} DESC", FIRST_ENTRY)
_Counted = tuple[tuple[object, ...], object, int, float | None, int]  # A section, a key, and their statistics


@dataclass(frozen=True)
class TallyRequest:
    field: str | None
    extract: str | None
    by: str | None
    bins: int | None

    def __post_init__(self) -> None:
        if self.field and self.extract:
            raise QueryError("tally takes a FIELD or --extract, not both")
        if self.bins is not None and self.bins < 0:
            raise QueryError(f"--bins takes a number of bins, or 0 to list every value, not {self.bins}")


class _Counting(NamedTuple):
    """What is counted, and how the report shows it."""

    key: str
    kinds: Kinds
    shown: Callable[[object], list[object]]
    order: tuple[str, ...] = _COMMONEST_FIRST
    each: str | None = None


def tally(selection: Selection, request: TallyRequest, order: Order) -> Report:
    counting = _counting(selection, request)
    kinds = {**counting.kinds, **_STATISTICS}
    if request.by in _APART:
        apart = _APART[request.by]
        counts = partial(_counts_by_steps, selection, counting, len(apart))
    else:
        slicing = Slicing.by(selection, str(request.by), kinds)
        apart = slicing.kinds
        counts = partial(_counts_by_slices, selection, counting, slicing)
    report = Report({**apart, **kinds})

    def describe(counted: _Counted) -> Row:
        section, key, rollouts, score_mean, example = counted
        return report.row(*section, *counting.shown(key), rollouts, score_mean, id_of(selection.db, example))

    fill(report, counts, describe, order)
    if request.extract and not report and selection.occupied_steps:
        report.note(
            f"The regex matched nothing in the {'prompts' if selection.filter.scope == 'input' else 'outputs'}."
        )
    return report


def _counts_by_steps(selection: Selection, counting: _Counting, depth: int) -> Iterator[_Counted]:
    """Count each section apart. A section is the first `depth` of a step's run, split and number."""
    names = {step.ref: step.name[:depth] for step in selection.steps}
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names.values()))}
    sections = list(numbers)
    section = selection.key_by_step({step: numbers[name] for step, name in names.items()})
    counts = selection.aggregate(
        [section, counting.key], _FIGURES, order=[section, *counting.order], each=counting.each
    )
    return ((sections[number], key, rollouts, score, first) for number, key, rollouts, score, first in counts)


def _counts_by_slices(selection: Selection, counting: _Counting, slicing: Slicing) -> Iterator[_Counted]:
    slices = slicing.slices(selection)
    each = f"(SELECT ref, value AS place FROM {slices.table})"
    if counting.each:
        each = f"(SELECT ref, own.value, place FROM {counting.each} AS own CROSS JOIN {each} USING (ref))"
    counts = selection.aggregate(["each.place", counting.key], _FIGURES, None, ["each.place", *counting.order], each)
    return (
        (slicing.values(slices.keys[at]), key, rollouts, score, first) for at, key, rollouts, score, first in counts
    )


def _counting(selection: Selection, request: TallyRequest) -> _Counting:
    if request.extract:
        from rq.query.text.extraction import captures

        found = captures(selection.db, selection.every_row.unordered(), request.extract, selection.filter)
        return _Counting(EACH_VALUE, {"value": Kind.TEXT}, _as_it_is, each=selection.values_table(found))
    field = selection.rows.shown_field(request.field or "score", "tally")
    wants_bins = is_continuous(selection, field) if request.bins is None else request.bins > 0
    if wants_bins and (width := bin_width(selection, field, request.bins or _BINS, is_asked_for=bool(request.bins))):
        key, each = _key_and_table(selection, field, columns.bin_index(field.number, width))
        kinds = {"value": Kind.NUMBER, "value_below": Kind.NUMBER}
        return _Counting(key, kinds, lambda index: bin_edges(index, width), (f"{key} NULLS LAST",), each)
    key, each = _key_and_table(selection, field, field.exact_key)
    return _Counting(key, {"value": Kind.UNKNOWN}, _from_json if field.json else _as_it_is, each=each)


def _key_and_table(selection: Selection, field: Field, key: str) -> tuple[str, str | None]:
    """An episode counts once for each of its slices, which takes a table. Other rollouts are counted by the key."""
    return (EACH_VALUE, selection.slices_table(key_of_rollout(field, key))) if selection.has_episodes else (key, None)


def _as_it_is(key: object) -> list[object]:
    return [key]


def _from_json(key: object) -> list[object]:
    return [jsontext.loads(key, depth=0)[0] if isinstance(key, str) else key]
