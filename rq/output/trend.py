"""How a trend looks on a screen: a chart, a table, and a sentence for each run and split."""

from rq.analysis.trend import Conclusion, ExamplePair, RateInSteps, TrendReport
from rq.core.chart import MOST_LINES, Chart
from rq.core.wording import number, plural, steps_in_words
from rq.output import terminal_charts
from rq.output.by_step import charts_of, curve_names, print_by_step
from rq.output.tables import TableStyle
from rq.output.terminal import Screen

_LOOK = TableStyle(("rollouts", "mixed_groups", "score_other", "score_match", "uplift_se", "uplift"))
_SUMMARY = TableStyle(
    "match_id other_id first_id rollouts score_other score_match mixed_groups first_match_step uplift_se".split()
)
_VERDICTS = {
    "favoured": "The reward favours it",
    "penalised": "The reward is against it",
    None: "No clear link to the reward",
}


def trend_charts(report: TrendReport) -> tuple[list[Chart], list[str]]:
    [chart], undrawn = charts_of(report.by_step, {"rate": "share of rollouts that match"}, most_points=100)
    onsets = {conclusion.summary["onset_step"] for conclusion in report.conclusions} - {None}
    return [chart._replace(marked=list(onsets) if len(chart.lines) == 1 else ())], undrawn


def print_trend(screen: Screen, report: TrendReport, may_bin: bool) -> None:
    notes = report.notes[:1] if report.has_match else []
    told = sorted(report.conclusions, key=lambda conclusion: -conclusion.summary["matches"])[:MOST_LINES]
    if "step" in report.kinds:
        taken = terminal_charts.print_charts(screen, *trend_charts(report))
        print_by_step(screen, report, report.by_step if may_bin else None, _LOOK, taken + 14 + len(notes))
    else:
        screen.table(report.kinds, report, _SUMMARY)
    for note in notes:
        screen.line(note, "dim")
    for name, conclusion in named_conclusions(report):
        if conclusion in told:
            screen.line()
            screen.line(name + sentence(conclusion), "bold")
            _print_examples(screen, conclusion)
    if len(told) < len(report.conclusions) and "step" in report.kinds:
        screen.line(f"--summary sums up all {len(report.conclusions):,}.", "dim")


def named_conclusions(report: TrendReport) -> list[tuple[str, Conclusion]]:
    names = curve_names([conclusion.curve for conclusion in report.conclusions])
    return [(f"{name}: " if name else "", own) for name, own in zip(names.values(), report.conclusions, strict=True)]


def sentence(conclusion: Conclusion) -> str:
    summary = conclusion.summary
    if not summary["matches"]:
        return "No rollout matches."
    uplift, error = summary["uplift"], summary["uplift_se"]
    if uplift is None:
        unknown = "Whether the reward favours it can't be told: no group has rollouts with and without it."
        return f"{_course(conclusion)} {unknown}"
    gap = f"{number(abs(uplift))}{'' if error is None else f' ± {number(error)}'} {'less' if uplift < 0 else 'more'}"
    verdict, groups = _VERDICTS[summary["verdict"]], plural(summary["mixed_groups"], "group")
    return f"{_course(conclusion)} {verdict}: matches score {gap} than the rest of their group ({groups})."


def _course(conclusion: Conclusion) -> str:
    summary = conclusion.summary
    if not conclusion.course:
        return f"{summary['rate']:.1%} of rollouts match."
    early, late = conclusion.course
    if summary["onset_step"] is None:
        return f"It goes from {_share(early)} to {_share(late)}, with no clear onset."
    background = f"{early.rate:.1%} of rollouts"
    if summary["peak_step"] < summary["onset_step"]:
        return f"It is in {background}, and falls from step {summary['onset_step']}, to {_share(late)}."
    start = f"leaves its background of {background}" if early.rate else "begins"
    peak = f"peaks at {summary['peak_rate']:.1%} at step {summary['peak_step']}"
    return f"It {start} at step {summary['onset_step']}, {peak}, and ends at {_share(late)}."


def _share(stretch: RateInSteps) -> str:
    return f"{stretch.rate:.1%} ({steps_in_words(stretch.first_step, stretch.last_step)})"


def _print_examples(screen: Screen, conclusion: Conclusion) -> None:
    if conclusion.contrast:
        _print_contrast(screen, conclusion.contrast)
    elif first := conclusion.summary["first_id"]:
        screen.suggest_show(first, "the first match")


def _print_contrast(screen: Screen, pair: ExamplePair) -> None:
    screen.line(f"The clearest pair, from one group{'' if pair.step is None else f' at step {pair.step}'}:")
    screen.suggest_show(pair.match_id, f"matches, scored {number(pair.match_score)}")
    screen.suggest_show(pair.other_id, f"doesn't, scored {number(pair.other_score)}")
