"""Cut an output into parts: by what its dump knows, and else by its tags and role lines. The time is linear."""

import re
from collections.abc import Iterable, Sequence
from heapq import heappop, heappush

from rq.conversation.calls import Call, parse_call
from rq.conversation.parts import (
    CALL,
    ERROR,
    FOREIGN,
    MESSAGE,
    NO_CALL,
    REASONING,
    RESULT,
    TAGS,
    TEXT,
    TURN,
    Known,
    Part,
)
from rq.conversation.tool_errors import is_error
from rq.conversation.turns import ROLES, foreign_blocks

END_TOKEN = rb"<\|[a-z_]{1,30}\|>|<\xef\xbd\x9cend[^<>]{1,30}>|</s>|<end_of_turn>|<eos>"
_BLANK = re.compile(rb"(?:\s+|%b)*+" % END_TOKEN)
_MODELS_TAG = re.compile(rb"<(think|tool_call)>")
_CALLS_TAG = re.compile(rb"<(/?)tool_call>")
_UNCLOSED_CALL = re.compile(rb"(?s:\s*(?:<function=|\S+\s*<arg_key>).*)|\s*.*(?:\n[ \t\"{}\[\]].*)*")
_FOREIGN_MARK = re.compile(
    rb"(?:^|<\|im_start\|>|(?<=</tool_call>))(%b)\n(?:<tool_response>)?|<tool_response>" % ROLES.encode(), re.MULTILINE
)
_ANSWERING_ROLES = (b"tool", b"environment")
_THINK, _THINK_END = TAGS[REASONING]
_RESPONSE, _RESPONSE_END = TAGS[RESULT]


class Conversation:
    """An output with its parts and tool calls. `starts_thinking` says that the prompt has opened a <think>."""

    def __init__(self, output: bytes, known: Iterable[Known] | None = None, starts_thinking: bool = False) -> None:
        self.output = output
        self.parts: list[Part] = []
        self.calls: list[Call | None] = []  # None for a malformed one
        self._starts_thinking = starts_thinking
        self._by_id: dict[str, int] = {}
        self._waiting: list[tuple[bool, int]] = []  # The last turn's calls
        self._answered: set[int] = set()
        at, within_turn = 0, []
        if known is None:
            for start, end in foreign_blocks(output):
                self._cut_turn(at, start)
                self._cut_by_role_lines(start, end)
                at = end
        for span in known or ():
            if span.kind in (REASONING, CALL, TURN):
                within_turn.append(span)
            else:
                self._cut_turn(at, span.start, within_turn)
                self._add_foreign(span)
                at, within_turn = span.end, []
        self._cut_turn(at, len(output), within_turn)

    def _cut_turn(self, start: int, end: int, known: Sequence[Known] = ()) -> None:
        if _BLANK.fullmatch(self.output, start, end):
            return
        self._waiting.clear()
        self.parts.append((TURN, start, end, NO_CALL))
        if not (known or self._starts_thinking) and self.output.find(b"<", start, end) < 0:
            self.parts.append((TEXT, start, end, NO_CALL))  # The usual case, and a single byte is quick to look for
            return
        if not (known and any(span.kind == REASONING for span in known)):
            start = self._add_unopened_thinking(start, known[0].start if known else end)
        for span in known:
            self._cut_by_tags(start, span.start)
            if span.kind == CALL:
                self._add_call(*self._without_tags(span), span.call_id)
            elif span.kind == REASONING:
                self._add(REASONING, *self._without_tags(span))
            start = span.end
        self._cut_by_tags(start, end)

    def _add_unopened_thinking(self, start: int, end: int) -> int:
        """Add thinking whose <think> the chat template wrote, and return where the rest of the turn starts."""
        output = self.output
        if output.startswith(_THINK, start):
            return start
        closing = output.find(_THINK_END, start, end)
        is_open = closing >= 0 or (self._starts_thinking and start == 0)
        if is_open and output.find(_THINK, start, end if closing < 0 else closing) < 0:
            return self._add_thinking(start, closing, end)
        return start

    def _cut_by_tags(self, at: int, end: int) -> None:
        output, may_close = self.output, True
        while tag := _MODELS_TAG.search(output, at, end):
            self._add(TEXT, at, tag.start())
            if tag[1] == b"think":
                closing = output.find(_THINK_END, tag.end(), end) if may_close else -1
                at, may_close = self._add_thinking(tag.end(), closing, end), closing >= 0
            else:
                at = self._add_written_call(tag.end(), end)
        self._add(TEXT, at, end)

    def _add_thinking(self, start: int, closing: int, end: int) -> int:
        """Add thinking and return where it ends. Thinking that is never closed lasts until the next tool call."""
        if closing >= 0:
            self._add(REASONING, start, closing)
            return closing + len(_THINK_END)
        call = self.output.find(TAGS[CALL][0], start, end)
        self._add(REASONING, start, end if call < 0 else call)
        return end if call < 0 else call

    def _add_written_call(self, start: int, end: int) -> int:
        """Add a call and return where it ends. A call that is never closed lasts while its lines look like a call's."""
        tag = _CALLS_TAG.search(self.output, start, end)
        if tag and tag[1]:
            self._add_call(start, tag.start())
            return tag.end()
        unclosed = _UNCLOSED_CALL.match(self.output, start, tag.start() if tag else end)
        assert unclosed
        self._add_call(start, unclosed.end())
        return unclosed.end()

    def _add_foreign(self, span: Known) -> None:
        if span.kind == FOREIGN:
            self._cut_by_role_lines(span.start, span.end)
        elif span.kind in (RESULT, ERROR):
            self._add_result(*self._without_tags(span), span.kind, span.call_id)
        elif span.kind == MESSAGE:
            self._add(MESSAGE, span.start, span.end)

    def _cut_by_role_lines(self, at: int, end: int) -> None:
        """Cut text that the model didn't write into results and messages. Text without a role line is a tool's."""
        output, role = self.output, None
        while mark := _FOREIGN_MARK.search(output, at, end):
            if role in _ANSWERING_ROLES or output[at : mark.start()] not in (b"", b"\n"):
                self._add_foreign_text(role, at, mark.start())
            at, role = mark.end(), mark[1]
            if mark[0].endswith(_RESPONSE):
                closing = output.find(_RESPONSE_END, at, end)
                self._add_result(at, end if closing < 0 else closing)
                at, role = end if closing < 0 else closing + len(_RESPONSE_END), b"user"
        if end > at or role in _ANSWERING_ROLES:
            self._add_foreign_text(role, at, end)

    def _add_foreign_text(self, role: bytes | None, start: int, end: int) -> None:
        if role in _ANSWERING_ROLES or not (role or _BLANK.fullmatch(self.output, start, end)):
            self._add_result(start, end)
        else:
            self._add(MESSAGE, start, end)

    def _without_tags(self, span: Known) -> tuple[int, int]:
        opening, closing = TAGS[span.kind]
        _, start, end, _ = span
        if self.output.startswith(opening, start, end) and self.output.endswith(closing, start, end):
            return start + len(opening), end - len(closing)
        return start, end

    def _add(self, kind: int, start: int, end: int) -> None:
        if start < end and not _BLANK.fullmatch(self.output, start, end):
            self.parts.append((kind, start, end, NO_CALL))

    def _add_call(self, start: int, end: int, call_id: str | None = None) -> None:
        number, call = len(self.calls), parse_call(self.output[start:end])
        self.calls.append(call)
        self.parts.append((CALL, start, end, number))
        if call_id:
            self._by_id[call_id] = number
        # A trainer runs the calls that it can parse, so the results are theirs first
        heappush(self._waiting, (call is None, number))

    def _add_result(self, start: int, end: int, kind: int = RESULT, call_id: str | None = None) -> None:
        """Add a result as the answer to the call with this id, or else to the last turn's first unanswered call."""
        call = self._by_id.get(call_id) if call_id else None
        while call is None or call in self._answered:
            if not self._waiting:
                call = NO_CALL
                break
            _, call = heappop(self._waiting)
        self._answered.add(call)
        self.parts.append((ERROR if is_error(self.output, start, end) else kind, start, end, call))
