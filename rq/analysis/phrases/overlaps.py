"""Reduce phrases that overlap, and occur in mostly the same rollouts, to one readable phrase."""

from typing import NamedTuple

_SAME_ROLLOUTS, _MOSTLY_SAME_ROLLOUTS = 0.95, 0.6


class Candidate(NamedTuple):
    surprise: float
    phrase: str
    rose: bool
    rollouts: int  # A bit for each sampled rollout that holds it

    def likeness(self, other: "Candidate") -> float:
        return (self.rollouts & other.rollouts).bit_count() / ((self.rollouts | other.rollouts).bit_count() or 1)


def merge_overlapping(candidates: list[Candidate], most: int) -> list[str]:
    ranked = sorted(candidates, key=lambda candidate: (-candidate.surprise, -len(candidate.phrase)))
    return [_most_readable(family) for family in _families(ranked, most)]


def _families(ranked: list[Candidate], most: int) -> list[list[Candidate]]:
    """Group overlapping phrases.

    Fragments of a long passage form a chain, so a family takes in its members' overlaps too.
    """
    families: list[list[Candidate]] = []
    remaining = [candidate for candidate in ranked if candidate.surprise > 1e-9]
    while remaining and len(families) < most:
        head, *others = remaining
        near = [other for other in others if other.rose == head.rose and head.likeness(other) >= _MOSTLY_SAME_ROLLOUTS]
        family = [head]
        for member in family:
            apart: list[Candidate] = []
            for other in near:
                if _overlap(member.phrase, other.phrase):
                    family.append(other)
                else:
                    apart.append(other)
            near = apart
        taken = {member.phrase for member in family}
        remaining = [
            other
            for other in others
            if other.phrase not in taken and not (other.rose == head.rose and _adds_nothing(other, family))
        ]
        families.append(family)
    return families


def _adds_nothing(other: Candidate, family: list[Candidate]) -> bool:
    """Whether a weaker phrase lies within or around a family's strongest, or is a rarer continuation of its passage."""
    shorter, longer = sorted((family[0].phrase, other.phrase), key=len)
    if len(shorter) > 3 and shorter in longer:
        return True
    is_rarer = other.rollouts & family[0].rollouts == other.rollouts
    return is_rarer and any(len(member.phrase) > 3 and _overlap(member.phrase, other.phrase) for member in family)


def _overlap(first: str, second: str) -> bool:
    if first in second or second in first:
        return True
    for left, right in ((first, second), (second, first)):
        cuts = [at + 1 for at, character in enumerate(left[:-1]) if character == " " or not left[at + 1].isascii()]
        if any(right.startswith(left[cut:]) for cut in cuts):
            return True
    return False


def _most_readable(family: list[Candidate]) -> str:
    """The longest phrase around the strongest that occurs in much the same rollouts."""
    head = family[0]
    alike = [m.phrase for m in family if head.phrase in m.phrase and head.likeness(m) >= _SAME_ROLLOUTS]
    return max(alike, key=len)
