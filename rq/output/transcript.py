"""An output on a screen: as it was written, or turn by turn for reading, or in outline."""

import math
import re
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import accumulate, groupby
from typing import Any

from rich.cells import cell_len
from rich.text import Text

from rq.api import PARTS
from rq.conversation.calls import Call, decoded_call, lines_of, parse_call
from rq.conversation.parts import CALL, ERROR, MESSAGE, REASONING, RESULT, TEXT, unpacked
from rq.conversation.segments import MARKUP, Segment, is_an_exchange, segments_of, shared_start
from rq.conversation.turns import ROLES
from rq.core.jsontext import as_text
from rq.core.mask import Span
from rq.core.report import Row
from rq.core.wording import plural
from rq.output.tables import MATCH_STYLE
from rq.output.text import inert, with_pads_counted
from rq.query.text.highlight import Highlighter

_INDENT = "  "
_STYLES = {CALL: "cyan", RESULT: "yellow", ERROR: "red"}
_ROLE = re.compile(rf"(?:^|(?<=<\|im_start\|>))(?:{ROLES})$", re.MULTILINE)
_TAG = re.compile(r"</?(?:think|answer|tool_call|tool_response)>|<[|｜][^<>\s]{1,30}[|｜]>(?:×\d+)?")
_HEAD_LINES, _TAIL_LINES, _LEAST_FOLDED = 5, 2, 4
_SHORTEST_REPEATED = 8  # Characters


def marked(text: str, spans: list[Span], style: str = "") -> Text:
    shown = Text(inert(text), style)
    for span in spans:
        shown.stylize(MATCH_STYLE, *span)
    return shown


def draw_call(call: Call, spans: list[Span], width: int) -> Text:
    """Draw a tool call as its name and then its arguments, on one line if it fits. `spans` are in its decoded text."""
    lines = lines_of(call)
    whole = marked("\n".join(lines), spans)
    starts = accumulate((len(line) + 1 for line in lines), initial=0)
    edges = [edge for start, line in zip(starts, lines, strict=False) for edge in (start, start + len(line))]
    words = iter(list(whole.divide(edges))[1::2])
    name = Text.assemble(("→ ", "cyan"), _styled(next(words), "bold cyan"))
    drawn = list(_lines(call.arguments, words))
    is_flat = not any(line.plain.startswith((" ", "-")) for line in drawn)
    if is_flat and (line := Text("  ").join([name, *drawn])).cell_len <= width:
        return line
    return Text("\n" + _INDENT).join([name, *drawn])


def _lines(value: Any, words: Iterator[Text]) -> Iterator[Text]:
    """Lay out a call's arguments.

    `words` gives each key and value, already highlighted, in the order in which they come.
    """
    if type(value) is dict:
        for item in value.values():
            key = _styled(next(words) + ":", "cyan")
            lines = list(_lines(item, words))
            if len(lines) == 1 and not isinstance(item, dict | list):
                yield key + " " + lines[0]
            else:
                yield key if lines else key + (" []" if isinstance(item, list) else " {}")
                yield from (Text(_INDENT) + line for line in lines)
    elif type(value) is list:
        for item in value:
            for place, line in enumerate(_lines(item, words)):
                yield Text(_INDENT if place else "- ") + line
    else:
        yield from next(words).split("\n", allow_blank=True)


def _styled(text: Text, style: str) -> Text:
    """Give a text a style, beneath any highlights that it has."""
    text.stylize_before(style)
    return Text.assemble(text)


def rule(title: str, width: int, style: str = "bold") -> Text:
    return Text.assemble(("── ", "dim"), (title, style), (" " + "─" * max(2, width - cell_len(title) - 4), "dim"))


def with_tags_styled(text: Text) -> Text:
    for pattern, style in ((_TAG, "blue"), (_ROLE, "bold magenta")):
        for found in pattern.finditer(text.plain):
            text.stylize_before(style, *found.span())
    return text


def shown_segments(record: Row) -> list[Segment]:
    segments = segments_of((record["output"] or "").encode(), unpacked(record[PARTS]))
    return [segment._replace(text=with_pads_counted(segment.text)) for segment in segments]


class Transcript:
    """Draws one output. Nothing that is highlighted, or for which `is_wanted` holds, is ever folded or dropped."""

    def __init__(self, record: Row, width: int, highlighter: Highlighter, is_wanted: Callable[[str], bool]) -> None:
        self.segments = shown_segments(record)
        self.is_an_exchange = is_an_exchange(self.segments)
        self.has_folded = False
        self._width, self._highlighter, self._is_wanted = width, highlighter, is_wanted
        self._marks = highlighter.in_output(self.segments)

    def as_written(self) -> Iterator[tuple[int, Text]]:
        """Yield each turn's number and its text as written. Only a call that has escapes is decoded."""
        for turn, places in self._turns():
            yield turn, Text().join(self._written(place) for place in places)

    def for_reading(self, folds: bool, has_rules: bool) -> Iterator[tuple[int, Text]]:
        for turn, places in self._turns():
            if turn and has_rules:
                yield turn, rule(f"turn {turn}", self._width, "dim")
            yield from ((turn, block) for place in places if (block := self._block(place, folds)))

    def outline(self) -> Iterator[tuple[int, Text]]:
        """A line for each turn, each call and each message, without the opening that most of its kind repeat."""
        answers = {s.call: s for s in self.segments if s.kind in (RESULT, ERROR)}
        for turn, places in self._turns():
            own = [self.segments[place] for place in places]
            said = next((s for kind in (TEXT, REASONING) for s in own if s.kind == kind), None)
            lines = [Text(self._gist(said), "" if said.kind == TEXT else "italic dim")] if said else []
            for place, segment in zip(places, own, strict=True):
                if segment.kind == CALL:
                    lines.append(self._call_in_brief(segment, answers.get(segment.call)))
                elif segment.kind == MESSAGE:
                    lines.append(Text.assemble((f"{self._speaker(place)}: ", "magenta"), (self._gist(segment), "dim")))
                elif segment.kind in (RESULT, ERROR) and segment.call < 0:
                    lines.append(self._answer_in_brief(segment))
            has_match = any(self._has_match(place) for place in places)
            for at, line in enumerate(lines or [Text()]):
                label = "" if at else f"{turn}{'*' if has_match else ' '}"
                line = Text.assemble(" " * (4 - len(label)), (label, MATCH_STYLE if has_match else "bold"), " ", line)
                line.truncate(self._width, overflow="ellipsis")
                yield turn, line

    def _turns(self) -> Iterator[tuple[int, list[int]]]:
        by_turn = groupby(range(len(self.segments)), lambda place: self.segments[place].turn)
        return ((turn, list(places)) for turn, places in by_turn)

    def _written(self, place: int) -> Text:
        segment = self.segments[place]
        is_hidden = not self._marks[place] and self._has_match(place)
        if segment.kind == CALL and ("\\" in segment.text or is_hidden) and (drawn := self._call(place)):
            return Text.assemble("\n", drawn, "\n")
        return with_tags_styled(marked(segment.text, self._marks[place], _STYLES.get(segment.kind, "")))

    def _block(self, place: int, folds: bool) -> Text | None:
        kind, text, _, _ = self.segments[place]
        is_kept = self._marks[place] or self._is_wanted(text)
        if kind in MARKUP and not is_kept:
            return None
        if kind == CALL and (drawn := self._call(place)):
            return drawn
        style = "italic dim" if kind == REASONING else _STYLES.get(kind, "")
        body = marked(text, self._marks[place], style)[len(text) - len(text.lstrip("\n")) :]
        body.rstrip()
        if folds and kind in (RESULT, ERROR, MESSAGE) and not is_kept:
            body = self._folded(body)
        labels = {REASONING: ("thinking: ", "blue"), CALL: ("→ ", "cyan"), RESULT: ("← ", style), ERROR: ("✗ ", style)}
        label = (f"{self._speaker(place)}: ", "bold magenta") if kind == MESSAGE else labels.get(kind, "")
        is_malformed = kind == CALL and parse_call(text.encode()) is None
        return Text.assemble(label, ("(malformed) " if is_malformed else "", "red"), with_tags_styled(body))

    def _call(self, place: int) -> Text | None:
        """Draw a call decoded. Returns None if what was searched for shows only in the call as it is written."""
        text, highlighter = self.segments[place].text, self._highlighter
        call = parse_call(text.encode())
        decoded = "\n".join(lines_of(call)) if call else with_pads_counted(decoded_call(text.encode()))
        spans = highlighter.spans(decoded) if self._marks[place] or highlighter.decodes_calls else []
        if (self._marks[place] and not spans) or (self._is_wanted(text) and not self._is_wanted(decoded)):
            return None
        if call:
            return draw_call(call, spans, self._width)
        return Text.assemble(("→ ", "cyan"), ("(malformed) ", "red"), marked(decoded, spans)) if spans else None

    def _has_match(self, place: int) -> bool:
        kind, text, _, _ = self.segments[place]
        is_decoded = kind == CALL and self._highlighter.decodes_calls
        return bool(self._marks[place] or (is_decoded and self._highlighter.spans(decoded_call(text.encode()), 1)))

    def _speaker(self, place: int) -> str:
        roles = (_ROLE.findall(s.text) for s in self.segments[max(0, place - 8) : place][::-1] if s.kind in MARKUP)
        return str(next(filter(None, roles), ["user"])[-1])

    def _folded(self, body: Text) -> Text:
        """Fold a long result, keeping its start and its end, where a traceback says what went wrong."""
        text, width = body.plain, self._width
        row = rf".{{0,{width}}}\n|.{{1,{width}}}(?: |\Z)|.{{1,{width}}}"  # As the screen wraps it
        rows = [found.start() for found in re.finditer(row, text)]
        if len(rows) < _HEAD_LINES + _TAIL_LINES + _LEAST_FOLDED:
            return body
        self.has_folded = True
        head, tail = body[: rows[_HEAD_LINES]], body[rows[-_TAIL_LINES] :]
        head.rstrip()
        hidden = plural(len(rows) - _HEAD_LINES - _TAIL_LINES, "more line")
        return Text.assemble(head, (f"\n  … {hidden} …\n", "dim"), tail)

    def _call_in_brief(self, segment: Segment, answer: Segment | None) -> Text:
        call = parse_call(segment.text.encode())
        name = (inert(call.name), "bold cyan") if call else ("(malformed)", "red")
        line = Text.assemble(("→ ", "cyan"), name, " ", self._gist(segment))
        if answer:
            line.truncate(max(self._width * 3 // 5, 30), overflow="ellipsis")
            line = Text.assemble(line, "  ", self._answer_in_brief(answer))
        return line

    def _answer_in_brief(self, answer: Segment) -> Text:
        return (
            Text(f"✗ {self._gist(answer)}", "red") if answer.kind == ERROR else Text(f"← {self._gist(answer)}", "dim")
        )

    def _gist(self, segment: Segment) -> str:
        text, repeated = _opening_of(segment), self._repeated_openings[segment.kind]
        return f"…{text.removeprefix(repeated)}" if repeated and text.startswith(repeated) else text

    @cached_property
    def _repeated_openings(self) -> dict[int, str]:
        kinds = {segment.kind for segment in self.segments}.difference(MARKUP)
        return {kind: _usual_start([_opening_of(own) for own in self.segments if own.kind == kind]) for kind in kinds}


def _usual_start(texts: list[str]) -> str:
    """The longest run of words with which two thirds of three or more different texts begin."""
    ordered = sorted(set(texts))
    reach = max(3, math.ceil(2 * len(ordered) / 3)) - 1
    start = max(map(shared_start, ordered, ordered[reach:]), key=len, default="")
    words = start[: start.rfind(" ") + 1]
    return words if len(words) >= _SHORTEST_REPEATED else ""


def _opening_of(segment: Segment) -> str:
    """The start of a part on one line. For a call it is its arguments, less a repeat of its name."""
    call = parse_call(segment.text.encode()) if segment.kind == CALL else None
    if call and isinstance(call.arguments, dict):
        return ", ".join(_opening(as_text(value)) for value in call.arguments.values()).removeprefix(f"{call.name} ")
    return _opening(segment.text)


def _opening(text: str) -> str:
    return inert(" ".join(text.lstrip()[:400].split()))
