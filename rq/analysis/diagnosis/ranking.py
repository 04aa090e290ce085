"""Put causes before their symptoms, and drop findings that only repeat another.

One finding explains another if the other is mostly gone once the first one's rollouts are left out.
"""

from rq.analysis.diagnosis.finding import Finding, Rank, Topic
from rq.analysis.diagnosis.run_data import RunData

_MOST_PHRASES, _MOST_PHRASES_BEFORE_SYMPTOMS = 4, 2  # A real model learns many phrases, which must not hide the rest
_BRINGS_ITS_OWN_PHRASES = (Topic.PHRASE, Topic.DEGENERATE_OUTPUT, Topic.MIX)
_JUMPS_WITH_THE_SCORE = (Topic.REWARD_PART, Topic.MISSING_SCORE, Topic.TRUNCATION, Topic.DEGENERATE_OUTPUT, Topic.FIELD)


def rank_findings(run: RunData, findings: list[Finding]) -> list[Finding]:
    """The findings that are worth telling, in order. One that follows from another stays, behind it."""
    findings = _without_repeats(run, _worth_telling(findings))
    of_the_score = [finding for finding in findings if finding.topic is Topic.SCORE]
    for finding in findings:
        if any(_may_move_the_score(run, finding, score) for score in of_the_score):
            finding.rank = min(finding.rank, Rank.CAUSE)
    causes: list[Finding] = []
    for finding in sorted(_in_order(findings), key=lambda finding: (finding.rank, finding.topic is Topic.SCORE)):
        if finding.topic is not Topic.PHRASE and any(_explains(run, cause, finding) for cause in causes):
            finding.rank = max(finding.rank, Rank.SYMPTOM)
        if finding.topic is not Topic.SCORE:
            causes.append(finding)
    phrases = [finding for finding in _in_order(findings) if finding.topic is Topic.PHRASE]
    for finding in phrases[_MOST_PHRASES_BEFORE_SYMPTOMS:]:
        finding.rank = max(finding.rank, Rank.STYLE)
    return _in_order([finding for finding in findings if finding not in phrases[_MOST_PHRASES:]])


def _in_order(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda finding: (finding.rank, -finding.strength))


def _worth_telling(findings: list[Finding]) -> list[Finding]:
    topics = {finding.topic for finding in findings}
    kept = [own for own in findings if own.rank < Rank.CHECK_ONLY and own.said_better_by not in topics]
    return kept if any(finding.rank < Rank.CONTEXT for finding in kept) else []


def _without_repeats(run: RunData, findings: list[Finding]) -> list[Finding]:
    """Keep one of several phrases in the same rollouts, or of several slices with the same shift."""
    kept: list[Finding] = []
    for finding in sorted(_in_order(findings), key=lambda finding: finding.topic is Topic.PHRASE):
        if not any(_repeats(run, finding, earlier) for earlier in kept):
            kept.append(finding)
    return kept


def _repeats(run: RunData, finding: Finding, earlier: Finding) -> bool:
    if finding.topic is not Topic.PHRASE:
        is_alike = (earlier.topic, earlier.subject) == (finding.topic, finding.subject)
        return is_alike and _explains(run, earlier, finding)
    if earlier.topic in _BRINGS_ITS_OWN_PHRASES:
        return _explains(run, earlier, finding)
    return _cuts_off(run, earlier, finding)


def _cuts_off(run: RunData, cause: Finding, phrase: Finding) -> bool:
    """Whether a phrase fades only because outputs are cut short, which makes every phrase fade."""
    if not (cause.evidence and phrase.evidence) or phrase.evidence.shift.size > 0:
        return False
    if cause.topic is Topic.LENGTH:
        shift, has_halved = cause.evidence.shift, (cause.after or 0) < (cause.before or 0) / 2
        return has_halved and not shift.is_opening and shift.is_near(phrase.evidence.shift)
    return cause.topic is Topic.TRUNCATION and _explains(run, cause, phrase)


def _may_move_the_score(run: RunData, finding: Finding, score: Finding) -> bool:
    """A measure may be the cause if it jumps when the score does, and a spreading phrase if it explains the shift."""
    if not (finding.evidence and score.evidence):
        return False
    shift = finding.evidence.shift
    if finding.topic is Topic.PHRASE:
        return shift.size > 0 and _explains(run, finding, score, needs_a_remainder=shift.is_opening)
    is_simultaneous = abs(shift.onset - score.evidence.shift.onset) <= 1
    return finding.topic in _JUMPS_WITH_THE_SCORE and shift.is_sudden and is_simultaneous


def _explains(run: RunData, cause: Finding, effect: Finding, needs_a_remainder: bool = False) -> bool:
    """With `needs_a_remainder`, it is not enough that they coincide: other rollouts must be left to measure."""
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
    """The test for a cause that is in nearly every rollout of some steps, and so leaves none to measure."""
    assert cause.evidence and effect.evidence and cause.affected is not None
    begin_together = abs(cause.evidence.shift.onset - effect.evidence.shift.onset) <= 1
    if effect.affected is None:
        return begin_together
    agreement = float((cause.affected == effect.affected).mean())
    is_within = effect.topic is not Topic.PHRASE and not (effect.affected & ~cause.affected).any()
    return is_within or (begin_together and abs(agreement - 0.5) >= 0.25)
