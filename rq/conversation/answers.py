"""Find the last answer that the model marked in its own text, outside its thinking. The time is linear."""

import re
from collections.abc import Callable, Sequence
from functools import partial

from rq.conversation.cutting import END_TOKEN
from rq.conversation.parts import TEXT, Part

LONGEST_ANSWER = 500  # In bytes. Anything longer is a program or an essay
_SHORTEST_MARKED = len("####7")
Span = tuple[int, int]
Marks = list[tuple[bytes, Callable[[bytes, int, int], Span | None]]]  # What to look for, and what reads on from there

_BOXED = re.compile(rb"\\boxed ?(?:\{([^{}]{0,%d})\}|(?=\{)|(?<= )(-?[\w.]{1,40}))" % LONGEST_ANSWER)
_BRACE = re.compile(rb"\\.|[{}]", re.DOTALL)
_CLOSING_TAG = re.compile(rb"</((?:final_?)?answer|solution)>", re.IGNORECASE)
_LINE = rb"[^\n]{1,%d}+(?![^\n])" % LONGEST_ANSWER
_LIKE_A_VALUE = rb"(?=[-$\\(`*]{0,6}(?:\.?[0-9]|\\[a-z]|[A-J][).*`]|[A-J]$|\xe2\x82\xac|\xc2\xa3))"
_IS_NO_HEADING = rb"(?!\**[0-9]{1,2}[.):] +\S)"
# "#### Step 2" is a Markdown heading, so words after #### are an answer only at the very end
_AFTER_HASHES = re.compile(
    rb"####\s{0,4}+(?:%b%b|(?=\w[^\n]{0,60}\s{0,9}\Z))(%b)" % (_IS_NO_HEADING, _LIKE_A_VALUE, _LINE), re.MULTILINE
)
_AFTER_A_COLON = re.compile(rb"(?i:nswer)(?: is)?\**:\**\s{0,4}+(?!`{3})(%b)" % _LINE)
_IN_A_SENTENCE = re.compile(rb"nswer is %b(%b)" % (_LIKE_A_VALUE, _LINE), re.MULTILINE)  # Not "the answer is correct"
_IN_CHINESE = re.compile("答案(?:(?:是|为)?(?::|：)|是|为)".encode() + rb"\s{0,4}+(%b)" % _LINE)
_END_OF_AN_ANSWER = re.compile(rb"(?<=.)`|\. |</|\xe3\x80\x82|" + END_TOKEN)  # Within its line
_AROUND_AN_ANSWER = b" \t\r\n*`#"


def final_answer(output: bytes, parts: Sequence[Part]) -> str | None:
    """The last marked answer of an output as it was written, which may be empty. None if there is none.

    A sentence such as "the answer is 7" counts only if nothing else is marked, since models say that in passing.
    """
    for marks in (_MARKS, _SENTENCES):
        for kind, start, end, _ in reversed(parts):
            if kind == TEXT and (span := last_answer(output, start, end, marks)):
                return answer_text(output, span)
    return None


def answer_text(text: bytes, span: Span) -> str:
    return text[span[0] : span[1]].lstrip(_AROUND_AN_ANSWER).rstrip(_AROUND_AN_ANSWER + b".").decode()


def last_answer(text: bytes, start: int, end: int, marks: Marks | None = None) -> Span | None:
    """Where the last marked answer between two places is."""
    last = None
    for mark, read in marks or _MARKS:
        limit = end
        while (limit := text.rfind(mark, start, limit)) >= 0:
            if span := read(text, limit, end):
                if last is None or span[0] >= start:
                    last, start = span, span[1]
                break
        if end - start < _SHORTEST_MARKED:
            break
    return last


def _in_a_box(text: bytes, at: int, end: int) -> Span | None:
    if not (box := _BOXED.match(text, at, end)):
        return None
    if box.lastindex:
        return box.span(box.lastindex)
    depth = 0
    for brace in _BRACE.finditer(text, box.end(), min(end, box.end() + LONGEST_ANSWER)):
        depth += (brace[0] == b"{") - (brace[0] == b"}")
        if not depth:
            return box.end() + 1, brace.start()
    return None


def _in_tags(text: bytes, at: int, end: int) -> Span | None:
    if not (closing := _CLOSING_TAG.match(text, at, end)):
        return None
    tag = b"<%b>" % closing[1]
    opening = text.rfind(tag, max(0, at - LONGEST_ANSWER), at)
    return (opening + len(tag), at) if opening >= 0 else None


def _in_its_line(pattern: re.Pattern[bytes], text: bytes, at: int, end: int) -> Span | None:
    if not (line := pattern.match(text, at, end)):
        return None
    first, last = line.span(1)
    ending = _END_OF_AN_ANSWER.search(text, first + 1, last)
    return first, ending.start() if ending else last


# Of two marks that overlap, as in "Answer: \boxed{7}", the one that is listed first counts
_MARKS: Marks = [
    (b"\\boxed", _in_a_box),
    (b"</", _in_tags),
    (b"####", partial(_in_its_line, _AFTER_HASHES)),
    (b"nswer", partial(_in_its_line, _AFTER_A_COLON)),
    (b"NSWER", partial(_in_its_line, _AFTER_A_COLON)),
    ("答案".encode(), partial(_in_its_line, _IN_CHINESE)),
]
_SENTENCES: Marks = [(b"nswer is ", partial(_in_its_line, _IN_A_SENTENCE))]
