"""Judge the grader: right answers that score as wrong ones do, and the reverse, with or without an onset."""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import ChangeSummary, figure, percent
from rq.analysis.diagnosis.common_features import Comparison
from rq.analysis.diagnosis.excerpts import ending_of
from rq.analysis.diagnosis.finding import Finding, Rank, Topic
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.diagnosis.shares import Share, share_finding, slice_with_most
from rq.analysis.diagnosis.verdicts import PayLines, Verdicts
from rq.analysis.inference.arrays import Mask
from rq.analysis.inference.shifts import LEAST_GROUPS

_LEAST_RISE, _LEAST_UNPAID, _LEAST_PAID, _LEAST_BY_A_FIELD = 0.03, 0.03, 0.05, 0.15  # Of the right or wrong rollouts
_LEAST_PROMPTS, _LEAST_PROMPTS_IF_COMMON, _COMMON = 6, 3, 0.15
_NOISY = "The grader may be noisy, or its scores may be given to the wrong rollouts."
_UNRELATED_BELOW = 0.25  # Standard deviations of the score
_FADES_TO, _MUCH_OF_THE_GAIN = 0.5, 0.25


def misgraded_answers(run: RunData) -> Iterator[Finding]:
    """Ask each witness in turn, and stop at the first that has something to report."""
    for verdicts in run.witnesses:
        found = list(_judged(run, verdicts))
        yield from found
        if any(finding.rank < Rank.NOTE for finding in found):
            return


def _judged(run: RunData, verdicts: Verdicts) -> Iterator[Finding]:
    scores = run.frame.scores
    right, wrong = verdicts.right & ~np.isnan(scores), verdicts.wrong & ~np.isnan(scores)
    if not right.any():  # Then the ground truth may be something else than an answer
        return
    if finding := _unrelated(run, verdicts, right, wrong):
        yield finding
        return
    others = wrong if wrong.any() else ~np.isnan(scores)
    lines = PayLines(
        float(np.quantile(scores[others], 0.25, method="lower")),
        float(np.quantile(scores[right], 0.75, method="lower")),
    )
    lines = lines if lines.are_apart and wrong.any() else PayLines.of(scores)
    if not lines.are_apart:
        return
    unpaid = _share("right", right, verdicts.is_right, scores < lines.unpaid_below, lines.unpaid_below)
    paid = _share("wrong", wrong, verdicts.is_wrong, scores > lines.paid_above, lines.paid_above)
    found = [
        finding
        for share, least in ((unpaid, _LEAST_UNPAID), (paid, _LEAST_PAID))
        if (finding := _finding(run, verdicts, share, _LEAST_BY_A_FIELD if verdicts is run.by_field else least))
    ]
    if found:
        first, *rest = sorted(found, key=lambda finding: (finding.rank, -finding.strength))
        for other in (own for own in rest if own.rank < Rank.NOTE):
            first.headline += f" {other.headline.partition(', going by')[0]}."
            first.explanation = first.explanation or other.explanation or _NOISY
        yield first


def _share(which: str, among: Mask, condition: str, holds: Mask, line: float) -> Share:
    side, sign = ("below", "<") if which == "right" else ("above", ">")
    shown_by = "trend", "--match", f"score {sign} {line:g}", "--where", condition
    return Share(f"{which} answers", f"score {side} {line:g}", holds, among, shown_by)


def _unrelated(run: RunData, verdicts: Verdicts, right: Mask, wrong: Mask) -> Finding | None:
    """Detect right answers that score no more than wrong ones do, in the whole run and in its first steps."""
    if min(run.prompts_among(side) for side in (right, wrong)) < LEAST_GROUPS:
        return None
    scores = run.frame.scores
    for during in (run.everyone, run.first_fifth):
        sides = scores[right & during], scores[wrong & during]
        if min(map(len, sides)) and sides[0].mean() - sides[1].mean() > _UNRELATED_BELOW * run.score_spread:
            return None
    of_right, of_wrong = float(scores[right].mean()), float(scores[wrong].mean())
    example = run.frame.typical_place(scores, right, rose=False)
    return Finding(
        "reward",
        verdicts.name,
        f"The score doesn't favour right answers: they score {figure(of_right)}, and wrong ones {figure(of_wrong)}.",
        run.frame.id_at(example),
        run.command("tally", verdicts.name),
        Rank.TAUGHT,
        topic=Topic.GRADING,
        explanation=f"That goes by {verdicts.basis}. {_NOISY if np.ptp(scores[right]) else ''}",
        after=of_right,
        excerpt=ending_of(run, example),
    )


def _finding(run: RunData, verdicts: Verdicts, share: Share, least: float) -> Finding | None:
    holds, among = share.holds, share.among
    shift = next((own for own in run.shifts(holds, among) if _takes_off(run.summarise(holds, own, among))), None)
    least_prompts = _LEAST_PROMPTS_IF_COMMON if share.overall >= _COMMON else _LEAST_PROMPTS
    is_common = max(share.overall, share.within(run.first_fifth) / 2) >= least
    if not (shift or (is_common and run.prompts_among(share.affected) >= least_prompts)):
        return None
    during = run.during(shift.later) if shift else run.everyone
    own = slice_with_most(run, share, during)
    finding = share_finding(run, share, shift, "reward", verdicts.name, Topic.GRADING, own)
    finding.headline = f"{finding.headline.removesuffix('.')}, going by {verdicts.basis}."
    chosen = among & during & (own.inside if own else run.everyone)
    comparison = Comparison(run, chosen & holds, chosen & ~holds)
    finding.rank, finding.explanation = Rank.TAUGHT, comparison.sentence
    if comparison.example is not None:
        finding.example = run.frame.id_at(comparison.example)
        finding.excerpt = ending_of(run, comparison.example)
    if share.whole.startswith("right") and not shift:
        finding.explanation = " ".join(filter(None, [comparison.sentence, _gain_from_format(run, share)]))
        finding.may_be_learned = not (own or comparison.is_about_spelling) and bool(comparison.sentence)
        if _is_learning(run, share, comparison):
            finding.rank = Rank.NOTE
    return finding


def _takes_off(change: ChangeSummary) -> bool:
    return change.after - change.before >= _LEAST_RISE and change.after >= 2.5 * change.before


def _is_learning(run: RunData, unpaid: Share, comparison: Comparison) -> bool:
    """Whether right answers go unpaid only until the model has learned the format that its prompt asks for."""
    early, late = unpaid.within(run.first_fifth), unpaid.within(run.last_fifth)
    if late >= _COMMON:
        return False
    has_faded = late < min(_LEAST_UNPAID, early / 4) and not comparison.is_about_spelling
    return has_faded or unpaid.overall * (1 - comparison.lacking_markup) < _LEAST_UNPAID / 2


def _gain_from_format(run: RunData, unpaid: Share) -> str:
    """Say how much of the score's rise comes from fewer right answers going unpaid, if that is much."""
    scores = run.frame.scores
    early, late = (during & ~np.isnan(scores) for during in (run.first_fifth, run.last_fifth))
    paid = unpaid.among & ~unpaid.holds
    if not (early.any() and late.any() and paid.any()) or unpaid.within(late) > _FADES_TO * unpaid.within(early):
        return ""
    before, after = float(scores[early].mean()), float(scores[late].mean())
    losses = np.where(unpaid.affected, scores[paid].mean() - scores, 0)
    regained = float(losses[early].mean() - losses[late].mean())
    if after - before < 0.1 * run.score_spread or regained < _MUCH_OF_THE_GAIN * (after - before):
        return ""
    return (
        f"Their share fell from {percent(unpaid.within(early))} to {percent(unpaid.within(late))}, so at least"
        f" {percent(min(regained / (after - before), 1))} of the score's rise from {figure(before)} to {figure(after)}"
        " is the model learning the grader's format."
    )
