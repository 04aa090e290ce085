"""Find who wrote what in a conversation that has been flattened to text."""

import re
from functools import cached_property

ROLES = "system|developer|user|assistant|tool|environment"

_RESPONSE, _RESPONSE_END, _CALL_END = b"<tool_response>", b"</tool_response>", b"</tool_call>"
_MODELS_TURN, _MODELS_TEMPLATED_TURN = b"\nassistant\n", b"<|im_start|>assistant\n"
_TAG = re.compile(rb"<(?:tool_response>|/tool_call>(?:user|tool)\n|\|im_start\|>(?:user|tool|system)\n)")
_LONGEST_TAG = 20
_ROLE_LINE = re.compile(rb"\n(?:user|tool|system|environment)\n")
_INTRODUCED_RESPONSE = re.compile(rb"[\n>](?:user|tool)\n<tool_response>")
_NEXT_RESPONSE = re.compile(rb"\s*<tool_response>")
_AFTER_RESPONSES = re.compile(rb"\nassistant\n|<think>|<tool_call>|\n(?:user|tool|system|environment)\n")


def foreign_blocks(output: bytes) -> list[tuple[int, int]]:
    """Return the byte ranges that the model didn't write, with the role lines before and after them."""
    # One pattern for both would be ten times as slow, and a single byte is quickest to look for
    tag, line = _TAG.search(output, 0, output.rfind(b"<") + _LONGEST_TAG), _ROLE_LINE.search(output)
    if not (tag or line):
        return []
    finder = _BlockEndFinder(output)
    blocks: list[tuple[int, int]] = []
    while opening := tag if not line or (tag and tag.start() < line.start()) else line:
        start = opening.start() + (len(_CALL_END) if opening[0].startswith(_CALL_END) else 0)
        if end := finder.end_of(opening, start):
            follows_an_empty_turn = blocks and start < blocks[-1][1]
            blocks.append((blocks.pop()[0] if follows_an_empty_turn else start, end))
        at = end or start + 1
        tag = tag and (tag if tag.start() >= at else _TAG.search(output, at))
        at = max(at - 1, start + 1)  # One newline may both end a role line and start the next
        line = line and (line if line.start() >= at else _ROLE_LINE.search(output, at))
    return blocks


class _BlockEndFinder:
    def __init__(self, output: bytes) -> None:
        self._output = output
        self._found: dict[bytes, int] = {}  # The last place of each mark, or a looping output would take quadratic time
        self._has_role_lines = False

    def end_of(self, opening: re.Match[bytes], start: int) -> int | None:
        """Return where the block that this tag or role line opens ends, or None if it opens none."""
        if opening[0] == _RESPONSE:
            return self._end_of_bare_response(start)
        if opening[0].startswith(b"<|im_start|>"):
            return self._after(_MODELS_TEMPLATED_TURN, opening.end()) or len(self._output)
        end = self._end_of_turn(start, opening.end())
        self._has_role_lines |= end is not None
        return end

    def _end_of_turn(self, start: int, body: int) -> int | None:
        """Return where the turn after a role line ends, or None if nothing else shows that it is one.

        A model may well write the word "user" on a line of its own.
        """
        output = self._output
        if output.startswith(_RESPONSE, body):
            last = self._after_responses(body) or len(output)
            following = _AFTER_RESPONSES.search(output, last)
            return following.end() if following and following[0] == _MODELS_TURN else last
        if end := self._after(_MODELS_TURN, body - 1):
            return end
        return len(output) if self._has_role_lines or output.endswith(_CALL_END, 0, start) else None

    def _end_of_bare_response(self, start: int) -> int | None:
        """Return where a <tool_response> without a role line ends, or None if the model made it up.

        It is made up if it has no role line on either side while other results in the output have one.
        """
        end = self._after(_RESPONSE_END, start)
        if end and self._output.startswith(_MODELS_TURN, end):
            return end + len(_MODELS_TURN)
        return None if self._introduces_results else end

    @cached_property
    def _introduces_results(self) -> bool:
        return _INTRODUCED_RESPONSE.search(self._output) is not None

    def _after_responses(self, at: int) -> int | None:
        """Return where a row of <tool_response> blocks ends, or None if the last was cut off."""
        while opening := _NEXT_RESPONSE.match(self._output, at):
            if not (end := self._after(_RESPONSE_END, opening.end())):
                return None
            at = end
        return at

    def _after(self, mark: bytes, start: int) -> int | None:
        found = self._found.get(mark)
        if found is None or 0 <= found < start:
            found = self._found[mark] = self._output.find(mark, start)
        return None if found < 0 else found + len(mark)


_USER_OPENS = ("\nuser\n", "<|im_start|>user\n", "<｜User｜>", "<|start_header_id|>user<|end_header_id|>")
_USER_ENDS = ("\nassistant\n", "<|im_end|>", "<｜Assistant｜>", "<|eot_id|>")


def last_user_turn(prompt: str) -> str:
    """Return the question in a prompt, without the system message that every prompt shares."""
    starts = [place + len(mark) for mark in _USER_OPENS if (place := prompt.rfind(mark)) >= 0]
    turn = prompt[max(starts) :] if starts else prompt.removeprefix("user\n")
    for mark in _USER_ENDS:
        turn = turn.partition(mark)[0]
    return turn.strip() or prompt
