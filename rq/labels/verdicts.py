"""Read a judge's answer."""

import re
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple

from rq.core import jsontext

YES_OR_NO = ("yes", "no")
_LABEL = r"(?:(?:the |my )?(?:final )?(?:answer|verdict)(?: is)?[\s:*_]{1,6})?"
_BEFORE_A_VERDICT = re.compile(r"\n|(?<=[.!]) (?=\**(?:Final [Aa]nswer|Answer|Verdict)\**:)")
_THINKING_ENDS = "</think>"
_QUOTED_FROM = 20  # Characters that the reply shares with the rollout
_LONGEST_REASON = 1000


class _Forms(NamedTuple):
    """The ways in which a verdict is written."""

    alone: re.Pattern[str]  # All of a line
    with_its_reason: re.Pattern[str]
    as_json: re.Pattern[str]


def plain_choice(choice: str) -> str:
    """One spelling for what a judge may write as `gave_up`, `Gave up` or `gave-up`."""
    return re.sub("[ _-]", " ", choice.lower())


@cache
def _forms(choices: Sequence[str]) -> _Forms:
    spellings = ("[ _-]".join(map(re.escape, plain_choice(own).split(" "))) for own in sorted(choices, reverse=True))
    word = rf"({'|'.join(spellings)})(?![.,]\d)"
    return _Forms._make(
        re.compile(form, re.IGNORECASE)
        for form in (
            rf"[\s#*_`\"']*{_LABEL}[*_`\"']*{word}[\s.!*_`\"']*",
            rf"[#*_ ]*{_LABEL}{word}(?:[*_]*(?:\s*[.,:;!(—–]|\s+-)| (?=(?:it|the|this|there|because)\b))",
            rf'(?:```json\s*)?\{{\s*"(?:answer|verdict)":\s*"{word}"',
        )
    )


def read_verdict(reply: str, rollout: str, choices: Sequence[str] = YES_OR_NO) -> tuple[str | None, str]:
    """Read a reply as one of the choices, or None if it gives none or several. Also return its reason.

    A verdict opens the reply or is its last line. A reason may quote the rollout, whose words are never the verdict.
    """
    alone, with_its_reason, as_json = _forms(choices)
    answer: str | None = jsontext.valid_text(reply).strip()
    if answer and not alone.fullmatch(answer.partition("\n")[0][:200]):
        answer = _without_thinking(answer, rollout)
    if answer is None:
        return None, reply[:_LONGEST_REASON]
    lines = _BEFORE_A_VERDICT.split(answer)
    first = alone.fullmatch(lines[0][:200]) or with_its_reason.match(answer[:200]) or as_json.match(answer[:200])
    last = alone.fullmatch(lines[-1][:200]) if len(lines) > 1 else None
    if first and first.re is with_its_reason and answer[:_QUOTED_FROM] in rollout and len(answer) >= _QUOTED_FROM:
        first = None
    if last and _is_quoted(lines[-1], rollout):
        last = None
    words = {plain_choice(found[1]) for found in (first, last) if found}
    if len(words) != 1:
        return None, answer[:_LONGEST_REASON]
    reason = answer[first.end() :].lstrip(" \n*_.,:;-") if first and first.re is not as_json else answer
    return next((own for own in choices if plain_choice(own) in words), None), reason[:_LONGEST_REASON]


def _without_thinking(reply: str, rollout: str) -> str | None:
    """Return what follows a judge's thinking, or None if that can't be told.

    Its template may have opened the thinking, and a </think> may also be one that it quotes from the rollout.
    """
    _, *rests = reply.split(_THINKING_ENDS)
    if not rests:
        return None if reply.startswith("<think>") else reply
    is_quoted = [f"{_THINKING_ENDS}{rest}"[: len(_THINKING_ENDS) + 12].strip() in rollout for rest in rests]
    if all(is_quoted):
        return rests[-1].strip() if reply.startswith("<think>") and len(rests) == 1 else None
    return _THINKING_ENDS.join(rests[is_quoted.index(False) :]).strip()


def _is_quoted(line: str, rollout: str) -> bool:
    """Whether a last line has quotation marks, or ends a line of the rollout too."""
    return bool(set(line) & set("\"'`")) or any(own.rstrip().endswith(line.strip()) for own in rollout.split("\n"))
