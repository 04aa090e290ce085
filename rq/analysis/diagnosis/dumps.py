"""The findings of `check` that would explain a curve, or undermine the other findings."""

from collections.abc import Iterator

from rq.analysis.diagnosis.check import DOUBTS, check
from rq.analysis.diagnosis.finding import Finding, Rank
from rq.analysis.diagnosis.run_data import RunData
from rq.core.values import own_id
from rq.query.ordering import Order

_LEAST_SHARES = {"rejected": 0.01, "unscored": 0.05, "conflicting_scores": 0.005}  # Of the rollouts
_BESIDE_OTHERS = ("missing_steps", "rewritten_steps", "field_vanishes")
_TOLD_BETTER_AS = {"unscored": "unscored", "identical_samples": "distinct_outputs"}


def dump_faults(run: RunData, others: list[Finding]) -> Iterator[Finding]:
    subjects = {finding.subject for finding in others}
    for row in check(run.selection, None, Order()):
        kind, count = row["kind"], row["count"]
        if _TOLD_BETTER_AS.get(kind) in subjects:
            continue
        if kind in DOUBTS:
            rank = Rank.DOUBT
        elif kind == "identical_samples" or count >= max(3, _LEAST_SHARES.get(kind, 2) * len(run.frame)):
            rank = Rank.SYMPTOM if others else Rank.CAUSE
        elif kind in _BESIDE_OTHERS and others:
            rank = Rank.ASIDE
        else:
            continue
        example = own_id(row["example"])
        yield Finding(
            "dump",
            kind,
            f"rq check finds {kind} ({count:,}): {row['detail']}" + ("" if "rq " in row["detail"] else "."),
            example or run.frame.id_at(0),
            f"rq show {example}" if example else run.command("steps"),
            rank,
            0,
        )
