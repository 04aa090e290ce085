"""Tell from a tool's result whether the call failed."""

import re

_NOT_ZERO = rb"-?[1-9]"
_OPENS_AS_ERROR = re.compile(
    rb"""\s*+"?(?:
        (?:Error|ERROR|Traceback)\b | error: | (?:[a-z_]+\.)*[A-Z][A-Za-z]{0,40}(?:Error|Exception):
      | <(?:tool_use_error|error|exception)> | <returncode>%(code)b
      | \{\s*\\?["']error\\?["']:\s*(?!null|None|false|False|\\?["']\\?["']|\s)
      | (?:Exit\ code|Return\ code|Command\ (?:failed|exited)\ with\ (?:exit\ )?code):?\ %(code)b
      | (?:Chunk\ ID:[^\n]*\n)?Wall\ time:[^\n]*\nProcess\ exited\ with\ code\ %(code)b
    )"""
    % {b"code": _NOT_ZERO},
    re.VERBOSE,
)
_MEMBER = re.compile(rb"""[{,]\s*["'](?:return_?code|exit_?[cC]ode)["']:\s*%b""" % _NOT_ZERO)
_LAST_LINE = re.compile(
    rb"\[(?:(?:The command completed|Command finished) with exit code %b|exit_code\] %b|error\] tool reported failure)"
    % (_NOT_ZERO, _NOT_ZERO)
)
_EDGE = 400  # A status is at one end of a result. Further in, it may be in a file that a command printed


def is_error(output: bytes, start: int, end: int) -> bool:
    """Whether a result opens as an error does, or gives a return code other than 0."""
    if _OPENS_AS_ERROR.match(output, start, end):
        return True
    head, tail = output[start : min(end, start + _EDGE)], output[max(start, end - _EDGE) : end]
    is_an_object = head.lstrip().startswith(b"{")
    return bool(_LAST_LINE.search(tail) or (is_an_object and (_MEMBER.search(head) or _MEMBER.search(tail))))


def has_no_status(output: bytes, start: int, end: int) -> bool:
    """Whether a result is only what a terminal showed, which doesn't say whether the command failed."""
    head = output[start : min(end, start + _EDGE)]
    return b"New Terminal Output:\n" in head or b"Current Terminal Screen:\n" in head
