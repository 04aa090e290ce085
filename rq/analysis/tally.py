"""The commonest values of a field or of a regex capture, or a histogram of a continuous field."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

from rq.analysis.arranging import fill
from rq.core import jsontext
from rq.core.errors import QueryError
from rq.core.report import RUN_AND_SPLIT, Kind, Kinds, Report, Row
from rq.query import measures
from rq.query.fields.field import Field
from rq.query.measures import EACH_VALUE, FIRST_ENTRY, ROLLOUTS, SCORE, mean_of
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.store.entries import id_of

_MOST_LISTED_NUMBERS = 24
_BINS = 16
_NEVER_BINNED = ("step", "ground_truth")
_APART: dict[str | None, Kinds] = {None: {}, "run": RUN_AND_SPLIT, "step": {**RUN_AND_SPLIT, "step": Kind.STEP}}
_STATISTICS = {"rollouts": Kind.INTEGER, "score_mean": Kind.NUMBER, "example_id": Kind.ID}
_COMMONEST_FIRST = (f"{ROLLOUTS} DESC", FIRST_ENTRY)


@dataclass(frozen=True)
class TallyRequest:
    field: str | None
    extract: str | None
    by: str | None
    bins: int | None

    def __post_init__(self) -> None:
        if self.field and self.extract:
            raise QueryError("tally takes a FIELD or --extract, not both")
        if self.by not in _APART:
            raise QueryError(f"--by takes step or run, not {self.by}")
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
    apart = _APART[request.by]
    names = {step.ref: step.name[: len(apart)] for step in selection.steps}
    numbers = {name: number for number, name in enumerate(dict.fromkeys(names.values()))}
    sections = list(numbers)
    section = selection.key_by_step({step: numbers[name] for step, name in names.items()})
    counting = _counting(selection, request)
    report = Report({**apart, **counting.kinds, **_STATISTICS})

    def describe(counted: tuple[int, object, int, float | None, int]) -> Row:
        number, key, rollouts, score_mean, example = counted
        return report.row(*sections[number], *counting.shown(key), rollouts, score_mean, id_of(selection.db, example))

    keys, figures = [section, counting.key], [ROLLOUTS, mean_of(SCORE), FIRST_ENTRY]
    ranking = [section, *counting.order]
    fill(report, lambda: selection.aggregate(keys, figures, order=ranking, each=counting.each), describe, order)
    if request.extract and not report and selection.occupied_steps:
        report.note(
            f"The regex matched nothing in the {'prompts' if selection.filter.scope == 'input' else 'outputs'}."
        )
    return report


def _counting(selection: Selection, request: TallyRequest) -> _Counting:
    if request.extract:
        from rq.query.text.extraction import captures

        found = captures(selection.db, selection.every_row.unordered(), request.extract, selection.filter)
        return _Counting(EACH_VALUE, {"value": Kind.TEXT}, _as_it_is, each=selection.values_table(found))
    field = selection.fields.field(request.field or "score")
    if width := _bin_width(selection, field, request.bins):
        index = measures.bin_index(field.number, width)
        kinds = {"value": Kind.NUMBER, "value_below": Kind.NUMBER}
        return _Counting(index, kinds, lambda key: _edges(key, width), (f"{index} NULLS LAST",))
    return _Counting(field.exact_key, {"value": Kind.UNKNOWN}, _from_json if field.json else _as_it_is)


def _as_it_is(key: object) -> list[object]:
    return [key]


def _from_json(key: object) -> list[object]:
    return [jsontext.loads(key, depth=0)[0] if isinstance(key, str) else key]


def _bin_width(selection: Selection, field: Field, bins: int | None) -> float | None:
    """A round width, if the field is continuous or bins were asked for."""
    if bins == 0 or not (bins or _is_continuous(selection, field)):
        return None
    figures = [measures.lowest(field.number), measures.highest(field.number), measures.count_true(field.holds_text)]
    [(low, high, texts)] = selection.aggregate([], figures)
    if texts and not (bins and field.is_numeric):
        if bins:
            raise QueryError(f"--bins needs numbers, and {field.name} holds text")
        return None
    rough = 0 if low is None else high / (bins or _BINS) - low / (bins or _BINS)
    if not 1e-300 < rough < 1e300:
        return None
    magnitude = 10 ** math.floor(math.log10(rough))
    return next(float(base * magnitude) for base in (1, 2, 2.5, 5, 10) if base * magnitude >= rough)


def _is_continuous(selection: Selection, field: Field) -> bool:
    has_numbers = "number" in field.types if field.json else field.is_numeric
    if field.name in _NEVER_BINNED or not has_numbers:
        return False
    return selection.count_distinct(field.number, up_to=_MOST_LISTED_NUMBERS + 1) > _MOST_LISTED_NUMBERS


def _edges(index: object, width: float) -> list[object]:
    if not isinstance(index, int):
        return [None, None]
    return [float(f"{edge * width:.15g}") for edge in (index, index + 1)]
