"""How a trend looks on a screen: a chart, a table, and a sentence for each run and split."""

from rq.analysis.trend import Conclusion, Contrast, Stretch, TrendReport
from rq.core.errors import plural
from rq.output import charts
from rq.output.by_step import print_by_step
from rq.output.screen import Screen
from rq.output.tables import Look
from rq.output.text import number, steps_in_words

_LOOK = Look(("rollouts", "mixed_groups", "score_other", "score_match", "uplift_se", "uplift"))
_VERDICTS = {
    "favoured": "The reward favours it",
    "penalised": "The reward is against it",
    None: "No clear link to the reward",
}


def print_trend(screen: Screen, report: TrendReport, may_bin: bool) -> None:
    notes = report.notes[:1] if report.has_match else []
    if "step" in report.kinds:
        by_step = report.by_step
        charts.print_charts(screen, by_step.in_bins(by_step.width_for(100)), {"rate": "share of rollouts that match"})
        print_by_step(screen, report, by_step if may_bin else None, _LOOK, 13 + len(notes))
    else:
        screen.table(report.kinds, report, _LOOK)
    for note in notes:
        screen.line(note, "dim")
    for conclusion in report.conclusions:
        summary = conclusion.summary
        name = f"{summary['run']} · {summary['split']}: " if len(report.conclusions) > 1 else ""
        screen.line()
        screen.line(name + _sentence(conclusion), "bold")
        if conclusion.contrast:
            _print_contrast(screen, conclusion.contrast)
        elif summary["first_id"]:
            screen.command(f"rq show {summary['first_id'][: screen.id_length]}   # the first match")


def _sentence(conclusion: Conclusion) -> str:
    summary = conclusion.summary
    if not summary["matches"]:
        return "No rollout matches."
    first = "" if summary["first_match_step"] is None else f"First seen at step {summary['first_match_step']}. "
    spread = f"{summary['rate']:.1%} of rollouts match."
    if conclusion.course:
        early, late = conclusion.course
        spread = f"It goes from {_share(early)} to {_share(late)}."
    uplift, error = summary["uplift"], summary["uplift_se"]
    if uplift is None:
        return (
            f"{first}{spread} Whether the reward favours it can't be told: no group has rollouts with and without it."
        )
    gap = f"{number(abs(uplift))}{'' if error is None else f' ± {number(error)}'} {'less' if uplift < 0 else 'more'}"
    verdict, groups = _VERDICTS[conclusion.verdict], plural(summary["mixed_groups"], "group")
    return f"{first}{spread} {verdict}: matches score {gap} than the rest of their group ({groups})."


def _share(stretch: Stretch) -> str:
    return f"{stretch.rate:.1%} of rollouts ({steps_in_words(stretch.first_step, stretch.last_step)})"


def _print_contrast(screen: Screen, pair: Contrast) -> None:
    screen.line(f"The clearest pair, from one group{'' if pair.step is None else f' at step {pair.step}'}:")
    screen.command(f"rq show {pair.match_id[: screen.id_length]}   # matches, scored {number(pair.match_score)}")
    screen.command(f"rq show {pair.other_id[: screen.id_length]}   # doesn't, scored {number(pair.other_score)}")
