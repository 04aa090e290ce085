"""A row per prompt: how it fared from its first visit to its last."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import groupby
from operator import itemgetter
from typing import NamedTuple

from rq.analysis.correctness import Correctness
from rq.analysis.row_order import fill
from rq.core.report import RUN_AND_SPLIT, Kind, Report, Row
from rq.query.columns import ROLLOUTS, SCORE, STEP
from rq.query.hints import why_empty
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.steps import by_series
from rq.store.connection import SortedOnDisk
from rq.store.texts import prompt_id_of, prompt_text

_KINDS = {
    **RUN_AND_SPLIT,
    "prompt_id": Kind.ID,
    "visits": Kind.INTEGER,
    "rollouts": Kind.INTEGER,
    "solved": Kind.INTEGER,
    "score_first": Kind.NUMBER,
    "score_last": Kind.NUMBER,
    "input": Kind.PROMPT,
}
_ROUNDING = 1e-9


class _History(NamedTuple):
    """How a prompt fared in one run and split. The report is sorted by the first four fields."""

    series: int
    precedence: float
    first_visit: int  # Its place among the selected steps
    prompt: int
    prompt_id: str
    visits: int
    rollouts: int
    judged: int
    solved: int
    score_first: float | None
    score_last: float | None
    change: float  # From the first visit to the last: in the score, or with --correct in the share that is right


@dataclass(frozen=True)
class PromptsRequest:
    never_solved: bool
    always_solved: bool
    regressed: bool
    improved: bool
    correct: str | None

    @property
    def compares_visits(self) -> bool:
        return self.regressed or self.improved

    @property
    def judges_solving(self) -> bool:
        return self.never_solved or self.always_solved

    def takes(self, history: _History) -> bool:
        return (
            (not self.never_solved or (history.judged > 0 and history.solved == 0))
            and (not self.always_solved or 0 < history.judged == history.solved)
            and (not self.regressed or history.change < -_ROUNDING)
            and (not self.improved or history.change > _ROUNDING)
        )


def prompts(selection: Selection, request: PromptsRequest, order: Order) -> Report:
    correctness = Correctness(selection, request.correct)
    if correctness.undefined_runs and request.judges_solving:
        raise correctness.needed_by("--never-solved" if request.never_solved else "--always-solved")
    report = Report(_KINDS)
    all_series = [series for series, _ in by_series(selection.occupied_steps)]
    revisited: set[int] = set()

    def chosen() -> Iterator[_History]:
        for history in _histories(selection, correctness.is_right, by_solving=bool(request.correct)):
            if history.visits > 1:
                revisited.add(history.series)
            if request.takes(history):
                yield history._replace(precedence=-abs(history.change)) if request.compares_visits else history

    def describe(seen: _History) -> Row:
        run, split = all_series[seen.series]
        solved = seen.solved if seen.judged else None
        counts, text = (seen.visits, seen.rollouts, solved), prompt_text(selection.db, seen.prompt_id)
        return report.row(run, split, seen.prompt_id, *counts, seen.score_first, seen.score_last, text)

    histories = SortedOnDisk(selection.db, len(_History._fields), chosen())
    fill(report, lambda: map(_History._make, histories), describe, order)
    for number, (run, split) in enumerate(all_series):
        if request.compares_visits and number not in revisited:
            report.note(f"No prompt of {run} ({split}) comes twice in these steps, so none can be compared.")
    if correctness.undefined_runs and report:
        report.note(f"No solved count, since {correctness.why_undefined}.")
    if not report and not report.notes:
        report.note(why_empty(selection.rows))
    for note in correctness.notes(request.judges_solving):
        report.note(note)
    if request.judges_solving and not selection.filter.takes_whole_steps:
        report.note("Only the rollouts that pass the filter are judged. A prompt's others may have fared differently.")
    return report


def _histories(selection: Selection, is_right: str, by_solving: bool) -> Iterator[_History]:
    places = {
        step.ref: (series, place)
        for series, (_, steps) in enumerate(by_series(selection.occupied_steps))
        for place, step in enumerate(steps)
    }
    measures = [ROLLOUTS, f"count({is_right})", f"sum({is_right} IS TRUE)", f"avg({SCORE})"]
    keys = [selection.prompt_key, STEP]
    for prompt, rows in groupby(selection.aggregate(keys, measures, order=keys), itemgetter(0)):
        prompt_id = prompt_id_of(selection.db, prompt)
        all_visits = sorted((*places[step], *facts) for _, step, *facts in rows) if prompt_id else []
        for series, visits in groupby(all_visits, itemgetter(0)):
            _, steps, rollouts, judged, solved, scores = zip(*visits, strict=True)
            counts = len(steps), sum(rollouts), sum(judged), sum(solved)
            shares = [right / tries if tries else None for right, tries in zip(solved, judged, strict=True)]
            change = _change(shares if by_solving else scores)
            yield _History(series, 0.0, steps[0], prompt, str(prompt_id), *counts, scores[0], scores[-1], change)


def _change(visits: Sequence[float | None]) -> float:
    first, last = visits[0], visits[-1]
    return 0.0 if first is None or last is None else last - first
