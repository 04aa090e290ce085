"""A row per prompt: how it fared from its first visit to its last."""

from itertools import groupby
from operator import itemgetter

from rq.analysis import correctness
from rq.core.report import Report
from rq.query.selection import Selection

_COLUMNS = "run split prompt_id visits rollouts solved score_first score_last input".split()
_ROUNDING = 1e-9


def prompts(
    selection: Selection, never_solved: bool, always_solved: bool, regressed: bool, improved: bool, correct: str | None
) -> Report:
    undefined = set() if correct else correctness.runs_without_default(selection)
    if undefined and (never_solved or always_solved):
        raise correctness.ask_for_correct("--never-solved" if never_solved else "--always-solved", undefined)
    is_right = selection.names.condition(correct, "--correct") if correct else f"({correctness.DEFAULT})"
    sql = (
        "SELECT coalesce(e.opening_prompt, e.prompt), count(*), avg(e.score),"
        f" count({is_right}), sum({is_right} IS TRUE)"
        f" FROM entries AS e WHERE e.step = ? AND {selection.counted} GROUP BY 1"
    )
    report = Report(_COLUMNS)
    for (run, split), steps in groupby(selection.occupied_steps, itemgetter(1, 2)):
        histories: dict[int, _History] = {}
        for step in steps:
            for prompt, *visit in selection.db.execute(sql, [step.ref]):
                (histories.get(prompt) or histories.setdefault(prompt, _History())).add(*visit)
        chosen = [
            (prompt, seen)
            for prompt, seen in histories.items()
            if (not never_solved or (seen.judged and not seen.solved))
            and (not always_solved or 0 < seen.judged == seen.solved)
            and (not regressed or seen.change < -_ROUNDING)
            and (not improved or seen.change > _ROUNDING)
        ]
        if regressed or improved:
            chosen.sort(key=lambda pair: -abs(pair[1].change))
        for prompt, seen in chosen:
            for prompt_id, text in selection.db.execute(
                "SELECT id, input FROM prompts WHERE ref = ? AND has_input", [prompt]
            ):
                solved = seen.solved if seen.judged and run not in undefined else None
                values = (run, split, prompt_id, seen.visits, seen.rollouts, solved, seen.first, seen.last, text)
                report.append(dict(zip(_COLUMNS, values, strict=True)))
        if (regressed or improved) and all(seen.visits == 1 for seen in histories.values()):
            report.note(f"No prompt of {run} ({split}) comes twice in these steps, so none can be compared.")
    if undefined and report:
        report.note(f"No solved count, since {correctness.why_undefined(undefined)}.")
    return report


class _History:
    __slots__ = ("first", "judged", "last", "rollouts", "solved", "visits")

    def __init__(self) -> None:
        self.visits = self.rollouts = self.judged = self.solved = 0
        self.first: float | None = None
        self.last: float | None = None

    def add(self, rollouts: int, score: float | None, judged: int, solved: int) -> None:
        self.first, self.last = self.first if self.visits else score, score
        self.visits += 1
        self.rollouts += rollouts
        self.judged += judged
        self.solved += solved

    @property
    def change(self) -> float:
        return 0.0 if self.first is None or self.last is None else self.last - self.first
