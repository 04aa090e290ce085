"""Where a metric and other things moved close together, put the first mover first, and have it tell the order."""

from itertools import pairwise

from rq.analysis.diagnosis.finding import Finding, Rank, Topic

_LONGEST_PAUSE, _MOST_EVENTS = 30, 4  # The first is in steps


def with_story(findings: list[Finding]) -> list[Finding]:
    """Take and return one run's findings in their order."""
    events = sorted((own for own in findings if own.step is not None and own.rank < Rank.ASIDE), key=_onset)
    chains = [events[:1]]
    for before, after in pairwise(events):
        if _onset(after) - _onset(before) > _LONGEST_PAUSE:
            chains.append([])
        chains[-1].append(after)
    for chain in chains:
        if len(chain) > 1 and any(own.topic is Topic.METRIC for own in chain):
            first, *later = _most_telling(chain)
            opening = "That moved first, and then" if _onset(later[0]) > _onset(first) else "With it,"
            story = f"{opening} {'; '.join(map(_event, later))}."
            first.explanation, first.rank = f"{first.explanation} {story}".strip(), min(own.rank for own in chain)
            place = min(map(findings.index, chain))
            findings.insert(place, findings.pop(findings.index(first)))
    return findings


def _onset(finding: Finding) -> int:
    return finding.step or 0


def _most_telling(chain: list[Finding]) -> list[Finding]:
    """Of the rollouts' findings that begin at one step, the first stands for all."""
    told = chain[:1] + [own for before, own in pairwise(chain) if own.event or before.event or own.step != before.step]
    return told[:_MOST_EVENTS]


def _event(finding: Finding) -> str:
    if finding.event:
        return finding.event
    subject = finding.chart.title if finding.chart else finding.subject
    verb = "rose" if (finding.after or 0) > (finding.before or 0) else "fell"
    return f"the {subject} {verb} from step {finding.step}"
