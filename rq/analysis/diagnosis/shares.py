"""Findings about the share of some rollouts for which something holds, with or without an onset."""

from typing import NamedTuple

import numpy as np

from rq.analysis.diagnosis.change_summary import percent
from rq.analysis.diagnosis.finding import Finding, Measurement, Rank, Topic
from rq.analysis.diagnosis.run_data import RunData, Slice
from rq.analysis.inference.arrays import Mask
from rq.analysis.inference.shifts import Shift
from rq.core.wording import plural

_ELSEWHERE_BELOW, _LEAST_COVERED = 0.25, 0.6  # For a slice to account for a share


class Share(NamedTuple):
    whole: str  # Such as "right answers"
    predicate: str  # Such as "score below 0.2"
    holds: Mask
    among: Mask
    shown_by: tuple[str, ...]  # The arguments of a command, less the filters of the run

    def within(self, chosen: Mask) -> float:
        """The share among some of its rollouts, or 0 if there are none."""
        both = self.among & chosen
        return float(self.holds[both].mean()) if both.any() else 0.0

    @property
    def affected(self) -> Mask:
        return self.holds & self.among

    @property
    def overall(self) -> float:
        return self.within(self.among)

    def in_slice(self, own: Slice) -> "Share":
        shown_by = (*self.shown_by, "--where", own.condition)
        return Share(f"{self.whole} on {own.label}", self.predicate, self.holds, self.among & own.inside, shown_by)


def slice_with_most(run: RunData, share: Share, during: Mask) -> Slice | None:
    """The slice that has most of the affected rollouts, if the others have hardly any."""
    chosen = share.among & during

    def contrast(own: Slice) -> float:
        inside, outside = share.within(during & own.inside), share.within(during & ~own.inside)
        is_most = (share.holds & chosen & own.inside).sum() >= _LEAST_COVERED * (share.holds & chosen).sum()
        has_a_rest = run.prompts_among(chosen & ~own.inside) >= 5
        return inside - outside if is_most and has_a_rest and outside <= _ELSEWHERE_BELOW * inside else 0

    by_phrase = run.slice_by_phrase(np.where(chosen, share.holds, np.nan))
    best = max([*run.slices, *filter(None, [by_phrase])], key=contrast, default=None)
    return best if best and contrast(best) else None


def share_finding(
    run: RunData, share: Share, shift: Shift | None, kind: str, subject: str, topic: Topic, own: Slice | None = None
) -> Finding:
    """Tell a share: how it shifted, or else what it is over the whole run. With a slice, it is the share in that."""
    told = share.in_slice(own) if own else share
    count, total, words = (
        int(told.affected.sum()),
        int(told.among.sum()),
        f"share of {told.whole} that {told.predicate}",
    )
    prompts = f", on {plural(run.prompts_among(told.affected), 'prompt')}" if topic is Topic.GRADING else ""
    lines = [run.line(own.label if own else "", told.holds, told.among)]
    lines += [run.line("elsewhere", share.holds, share.among & ~own.inside)] if own else []
    sums_up = ["--summary"] if told.shown_by[0] == "trend" and not shift else []
    finding = Finding(
        kind,
        subject,
        f"{count:,} of {total:,} {told.whole} ({percent(told.overall)}{prompts}) {told.predicate}",
        run.frame.id_at(example_place(run, told.affected, shift)),
        run.command(*told.shown_by, *sums_up),
        Rank.CAUSE,
        abs(shift.z) if shift else told.overall * run.prompts_among(told.affected) ** 0.5,
        topic,
        slice=own.label if own else None,
        after=told.overall,
        chart=run.chart(words, lines, shift, is_share=True) if len(run.numbers) > 1 else None,
        affected=told.affected,
    )
    if shift:
        change = run.summarise(told.holds, shift, told.among)
        finding = finding.with_change(change, change.sentence(f"the {words}", percent))
        finding.evidence = Measurement(told.holds, told.among, shift)
    elsewhere = ""
    if own:
        during = run.during(shift.later) if shift else run.everyone
        elsewhere = f", against {percent(share.within(during & ~own.inside))} elsewhere"
    finding.headline = f"{finding.headline.removesuffix('.')}{elsewhere}."
    return finding


def example_place(run: RunData, affected: Mask, shift: Shift | None) -> int:
    """The place of a short rollout that is affected, which is quick to read."""
    during = run.during(shift.later if shift.size > 0 else shift.earlier) if shift else run.last_fifth
    chars = run.frame.numbers.get("chars", np.zeros(len(affected)))
    return run.frame.typical_place(chars, affected & during if (affected & during).any() else affected, rose=False)
