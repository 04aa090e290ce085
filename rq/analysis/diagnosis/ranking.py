"""Put causes before their symptoms, and drop findings that only repeat another.

One finding explains another if the other is mostly gone once the first one's rollouts are left out.
"""

from rq.analysis.diagnosis.finding import Finding, Rank, Topic
from rq.analysis.diagnosis.run_data import RunData

_MOST_PHRASES, _PLACES_FOR_A_FALL = 2, 3  # A real model learns many phrases, which must not hide the rest
_SAME_ROLLOUTS, _LARGE_FALL = 0.7, 0.25  # The second is in standard deviations of the score
_JUMPS_WITH_THE_SCORE = (Topic.REWARD_PART, Topic.FIELD)
_NEVER_DROPPED = (Topic.SCORE, Topic.GRADING)  # They say what a cause does to the reward
# Of two findings about the same rollouts, the one whose topic comes first here stands for both
_SAYS_MORE = [
    Topic.MIX,
    Topic.ERROR,
    Topic.DEGENERATE_OUTPUT,
    Topic.BEHAVIOUR,
    Topic.TRUNCATION,
    Topic.MISSING_SCORE,
    Topic.PHRASE,
]


def rank_findings(run: RunData, findings: list[Finding]) -> list[Finding]:
    """The findings and notes that are worth telling, in order."""
    findings = _worth_telling(findings)
    of_the_score = [own for own in findings if own.topic is Topic.SCORE and own.rank < Rank.NOTE]
    for finding in findings:
        if any(_may_move_the_score(run, finding, score) for score in of_the_score):
            finding.rank = min(finding.rank, Rank.CAUSE)
        elif finding.topic is Topic.LENGTH and any(_are_near(finding, score) for score in of_the_score):
            finding.rank = min(finding.rank, Rank.ASIDE)
    ordered = in_rank_order(_without_repeats(run, findings))
    phrases = [own for own in ordered if own.topic is Topic.PHRASE and own.rank < Rank.NOTE]
    ordered = [own for own in ordered if own not in phrases[_MOST_PHRASES:]]
    if not any(own.rank < Rank.CONTEXT for own in ordered):
        return [own for own in ordered if own.rank is Rank.NOTE]
    falls = [own for own in ordered if own in of_the_score and _fall(own) >= _LARGE_FALL * run.score_spread]
    if falls and ordered.index(falls[0]) >= _PLACES_FOR_A_FALL:
        falls[0].rank = ordered[_PLACES_FOR_A_FALL - 2].rank
        ordered.insert(_PLACES_FOR_A_FALL - 1, ordered.pop(ordered.index(falls[0])))
    return ordered


def _are_near(first: Finding, second: Finding) -> bool:
    return bool(first.evidence and second.evidence and first.evidence.shift.is_near(second.evidence.shift))


def _fall(finding: Finding) -> float:
    return (finding.before or 0) - (finding.after or 0)


def in_rank_order(findings: list[Finding]) -> list[Finding]:
    return sorted(findings, key=lambda own: (own.rank, own.topic is Topic.GRADING and bool(own.step), -own.strength))


def _worth_telling(findings: list[Finding]) -> list[Finding]:
    topics = {finding.topic for finding in findings if finding.rank < Rank.NOTE}
    return [own for own in findings if own.rank < Rank.CHECK_ONLY and topics.isdisjoint(own.said_better_by)]


def _without_repeats(run: RunData, findings: list[Finding]) -> list[Finding]:
    """Keep one finding for each behaviour. It takes the rank of the most urgent that it stands for."""

    def precedence(own: Finding) -> tuple[bool, int]:
        return own.rank is Rank.NOTE, _SAYS_MORE.index(own.topic) if own.topic in _SAYS_MORE else len(_SAYS_MORE)

    kept: list[Finding] = []
    for finding in sorted(in_rank_order(findings), key=precedence):
        cause = next((earlier for earlier in kept if _repeats(run, finding, earlier)), None)
        if cause is None:
            kept.append(finding)
        elif finding.topic in _NEVER_DROPPED and cause.topic is not finding.topic:
            finding.explanation = ""
            finding.rank = max(finding.rank, Rank.SYMPTOM if finding.topic is Topic.SCORE else cause.rank)
            kept.append(finding)
        else:
            cause.rank = min(cause.rank, finding.rank)
    return kept


def _repeats(run: RunData, finding: Finding, earlier: Finding) -> bool:
    if earlier.topic is Topic.SCORE and finding.topic not in (Topic.SCORE, Topic.REWARD_PART):
        return False
    if finding.topic is Topic.PHRASE and _cuts_off(run, earlier, finding):
        return True
    if finding.evidence and earlier.evidence:
        return _explains(run, earlier, finding)
    return finding.evidence is None and _has_its_rollouts(earlier, finding)


def _has_its_rollouts(cause: Finding, effect: Finding) -> bool:
    """The test for what has no onset: most of the effect's rollouts are the cause's, and few of the others are."""
    if cause.affected is None or effect.affected is None or not effect.affected.any():
        return False
    others = cause.affected[~effect.affected]
    inside = float(cause.affected[effect.affected].mean())
    return inside >= _SAME_ROLLOUTS and (not len(others) or others.mean() <= inside / 2)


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
    if finding.topic in (Topic.PHRASE, Topic.BEHAVIOUR):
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
