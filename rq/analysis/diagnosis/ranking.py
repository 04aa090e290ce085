"""Put causes before their symptoms. One finding explains another if, without its rollouts, the other is mostly gone."""

from rq.analysis.diagnosis.finding import Finding, Rank
from rq.analysis.diagnosis.run_data import RunData

_MOST_PHRASES, _MOST_PHRASES_BEFORE_SYMPTOMS = 4, 2  # A real model learns many phrases, which must not hide the rest
_BEFORE_THEIR_PHRASES = ("loops", "empty", "share")


def rank_findings(run: RunData, findings: list[Finding]) -> list[Finding]:
    """What only repeats an earlier finding is dropped. What follows from one stays, behind it."""
    findings = _without_repeats(run, findings)
    of_the_score = [finding for finding in findings if (finding.kind, finding.subject) == ("shift", "score")]
    for finding in findings:
        if any(_may_cause(run, finding, shift) for shift in of_the_score):
            finding.rank = min(finding.rank, Rank.CAUSE)
    causes: list[Finding] = []
    for finding in sorted(_in_order(findings), key=lambda finding: (finding.rank, finding in of_the_score)):
        if finding.kind != "phrase" and any(_explains(run, cause, finding) for cause in causes):
            finding.rank = max(finding.rank, Rank.SYMPTOM)
        if finding not in of_the_score:
            causes.append(finding)
    phrases = [finding for finding in _in_order(findings) if finding.kind == "phrase"]
    for finding in phrases[_MOST_PHRASES_BEFORE_SYMPTOMS:]:
        finding.rank = max(finding.rank, Rank.STYLE)
    return _in_order([finding for finding in findings if finding not in phrases[_MOST_PHRASES:]])


def _in_order(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (finding.rank, -finding.strength))


def _without_repeats(run: RunData, findings: list[Finding]) -> list[Finding]:
    """Of phrases in the same rollouts, or slices with the same shift, one is kept. A loop's phrases go too."""
    kept: list[Finding] = []
    for finding in sorted(_in_order(findings), key=lambda finding: finding.kind == "phrase"):
        alike = [
            other
            for other in kept
            if (other.kind, other.subject) == (finding.kind, finding.subject)
            or (finding.kind == "phrase" and (other.kind == "phrase" or other.subject in _BEFORE_THEIR_PHRASES))
        ]
        is_cut_off = any(_cuts_off(run, other, finding) for other in kept)
        if not (is_cut_off or any(_explains(run, other, finding) for other in alike)):
            kept.append(finding)
    return kept


def _cuts_off(run: RunData, cause: Finding, phrase: Finding) -> bool:
    """Every phrase fades when outputs are cut short."""
    if phrase.kind != "phrase" or not (cause.evidence and phrase.evidence) or phrase.evidence.shift.size > 0:
        return False
    if cause.kind == "shift" and cause.subject == "chars":
        has_halved = (cause.after or 0) < (cause.before or 0) / 2
        return (
            has_halved and not cause.evidence.shift.is_opening and cause.evidence.shift.is_near(phrase.evidence.shift)
        )
    return cause.subject == "truncated" and _explains(run, cause, phrase)


def _may_cause(run: RunData, finding: Finding, shift: Finding) -> bool:
    """By its rollouts; or for a field that jumps, by jumping when the score does."""
    if finding.subject in ("score", "chars") or not (finding.evidence and shift.evidence):
        return False
    own, of_score = finding.evidence.shift, shift.evidence.shift
    if finding.kind == "shift" and own.is_sudden and abs(own.onset - of_score.onset) <= 1:
        return True
    return (
        finding.kind == "phrase" and own.size > 0 and _explains(run, finding, shift, needs_a_remainder=own.is_opening)
    )


def _explains(run: RunData, cause: Finding, effect: Finding, needs_a_remainder: bool = False) -> bool:
    if cause.affected is None or not (cause.evidence and effect.evidence):
        return False
    values, among, shift = effect.evidence
    if not cause.evidence.shift.is_near(shift) and not (cause.evidence.shift.is_opening or shift.is_opening):
        return False
    others = ~cause.affected if among is None else among & ~cause.affected
    if run.can_measure(others, shift):
        return run.is_gone_among(others, values, shift, among)
    return not needs_a_remainder and _coincide(cause, effect)


def _coincide(cause: Finding, effect: Finding) -> bool:
    """For a cause that is in nearly every rollout of some steps, which leaves none to measure."""
    assert cause.evidence and effect.evidence and cause.affected is not None
    begin_together = abs(cause.evidence.shift.onset - effect.evidence.shift.onset) <= 1
    if effect.affected is None:
        return begin_together
    agreement = float((cause.affected == effect.affected).mean())
    is_within = effect.kind != "phrase" and not (effect.affected & ~cause.affected).any()
    return is_within or (begin_together and abs(agreement - 0.5) >= 0.25)
