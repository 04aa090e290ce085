"""Detect a score that disagrees with the correctness field, or that pays for length among equally right rollouts."""

from collections.abc import Iterator

import numpy as np

from rq.analysis.diagnosis.change_summary import ChangeSummary, figure, percent
from rq.analysis.diagnosis.finding import Finding, Measurement, Rank
from rq.analysis.diagnosis.run_data import LEAST_Z, RunData, Verdicts
from rq.analysis.inference.arrays import Floats, Mask
from rq.analysis.inference.shifts import LEAST_GROUPS, Shift
from rq.analysis.uplift import more_or_less
from rq.core.stats import Moments

_LEAST_RISE, _LEAST_THROUGHOUT = 0.03, 0.15  # Shares of the wrong rollouts, or of the right ones
_PAYS_FROM, _PENALISES_FROM = 0.05, 0.25  # Standard deviations of the score. A mild length penalty is mostly meant


def score_disagrees_with_correctness(run: RunData) -> Iterator[Finding]:
    """Detect wrong answers that score as right ones do, and right answers that score as wrong ones do."""
    scores, verdicts = run.frame.scores, run.verdicts
    if verdicts is None:
        return
    is_scored = ~np.isnan(scores)
    right, wrong = verdicts.right & is_scored, verdicts.wrong & is_scored
    if not (right.any() and wrong.any()):
        return
    high = float(np.quantile(scores[right], 0.75, method="lower"))
    low = float(np.quantile(scores[wrong], 0.25, method="lower"))
    if high <= low:
        yield from _upside_down(run, verdicts, right, wrong)
        return
    # Partial credit lies between these
    nearly_high, nearly_low = (float(f"{share * high + (1 - share) * low:.3g}") for share in (0.8, 0.2))
    if not low < nearly_low <= nearly_high < high:
        return
    found = [
        *_misgraded(run, verdicts, False, wrong, scores > nearly_high, nearly_high),
        *_misgraded(run, verdicts, True, right, scores < nearly_low, nearly_low),
    ]
    if found:
        yield max(found, key=lambda finding: finding.strength)


def _upside_down(run: RunData, verdicts: Verdicts, right: Mask, wrong: Mask) -> Iterator[Finding]:
    if min(len(np.unique(run.frame.units[side])) for side in (right, wrong)) >= LEAST_GROUPS:
        of_right, of_wrong = (figure(Moments.of(run.frame.scores[side].tolist()).centre) for side in (right, wrong))
        yield Finding(
            "reward",
            verdicts.name,
            f"Right answers ({verdicts.condition(True)}) score {of_right}, and wrong ones {of_wrong}.",
            run.frame.id_at(np.argmax(right)),
            run.command("tally", verdicts.name),
            Rank.TAUGHT,
            0,
        )


def _misgraded(
    run: RunData, verdicts: Verdicts, is_right: bool, among: Mask, is_odd: Mask, line: float
) -> Iterator[Finding]:
    rises = [shift for shift in run.shifts(is_odd, among) if _takes_off(run.summarise(is_odd, shift, among))]
    shift, overall = next(iter(rises), None), float(is_odd[among].mean())
    is_common = overall >= _LEAST_THROUGHOUT and len(np.unique(run.frame.units[among & is_odd])) >= LEAST_GROUPS
    if not (shift or is_common):
        return
    whom = f"{'right' if is_right else 'wrong'} answers ({verdicts.condition(is_right)})"
    score = f"score {'below' if is_right else 'above'} {line:g}"
    finding = Finding(
        "reward",
        verdicts.name,
        f"{percent(overall)} of {whom} {score}.",
        run.frame.id_at(run.example(is_odd, shift, among) if shift else np.argmax(among & is_odd)),
        run.command(
            "trend", "--match", f"score {'<' if is_right else '>'} {line:g}", "--where", verdicts.condition(is_right)
        ),
        Rank.REWARD,
        abs(shift.z) if shift else overall,
        after=overall,
        chart=run.chart(f"share of {whom} that {score}", [run.line("", is_odd, among)], shift, is_share=True),
    )
    if shift:
        change = run.summarise(is_odd, shift, among)
        finding = finding.with_change(change, change.sentence(f"the share of {whom} that {score}", percent))
        finding.evidence = Measurement(is_odd, among, shift)
    yield finding


def _takes_off(change: ChangeSummary) -> bool:
    return change.after - change.before >= _LEAST_RISE and change.after >= 2.5 * change.before


def paid_length(run: RunData) -> Iterator[Finding]:
    """Compare the scores of longer and shorter rollouts, among those of one group that are equally right."""
    chars, verdicts = run.frame.numbers.get("chars"), run.verdicts
    if chars is None or verdicts is None:
        return
    among = (verdicts.right | verdicts.wrong) & ~np.isnan(chars)
    cells = 2 * run.frame.units + verdicts.right
    lengths = np.where(among, chars, 0)
    is_long = lengths > (np.bincount(cells, lengths) / np.maximum(np.bincount(cells, among), 1))[cells]
    gaps, members = run.gaps(is_long, among, cells)
    by_rollout = np.full(len(chars), np.nan)
    by_rollout[members] = gaps
    least = _PAYS_FROM * run.score_spread
    shift = next((shift for shift in run.shifts(by_rollout) if _begins(run, by_rollout, shift, least)), None)
    uplift = Moments.of(gaps.tolist())
    size, error = uplift.mean or 0, uplift.standard_error or 0
    is_clear = uplift.n >= LEAST_GROUPS and abs(size) > LEAST_Z * error
    if not (shift or (is_clear and (size >= least or -size >= _PENALISES_FROM * run.score_spread))):
        return
    median = int(np.median(chars[among]))
    sign = np.sign(shift.size if shift else size)
    finding = Finding(
        "reward",
        "chars",
        f"Among a group's rollouts with equal {verdicts.name}, the longer score {more_or_less(size, figure)}"
        f" than the shorter ({uplift.n:,} such sets).",
        run.frame.id_at(np.argmax(is_long & np.isin(cells, cells[members[np.argmax(sign * gaps)]]))),
        run.command(
            "trend", "--match", f"chars > {median}", "--where", verdicts.condition(verdicts.right[among].mean() > 0.3)
        ),
        Rank.CAUSE if sign > 0 else Rank.REWARD,
        abs(shift.z) if shift else abs(size) / max(error, abs(size) / 1000),
        uplift=size,
        chart=run.chart("what the longer score more", [run.line("", by_rollout)], shift, is_share=False),
    )
    if shift:
        subject = f"what a group's longer rollouts score over shorter ones with equal {verdicts.name}"
        change = run.summarise(by_rollout, shift)
        finding = finding.with_change(change, change.sentence(subject, figure))
    yield finding


def _begins(run: RunData, gaps: Floats, shift: Shift, least: float) -> bool:
    change = run.summarise(gaps, shift)
    return abs(change.after) >= max(2 * least, 2 * abs(change.before))
