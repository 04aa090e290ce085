"""The marks by which a JSON file is cut into records without parsing it."""

import codecs
import re
from functools import cache
from typing import NamedTuple

# Between values. A backslash and an n is what Absolute Zero writes for a newline; a BOM recurs in joined files.
GAP = re.compile(rb"(?:[ \t\r\n,]++|\\n|\xef\xbb\xbf)*+")
_STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
SCALAR = re.compile(_STRING + rb'|[^\s,\]"][^,\]\n]*+')
OPENS_ALONE = re.compile(rb"\{[ \t\r]*(?:\n|\Z)")
OPENS_ARRAY = re.compile(rb"\[\s*+(?:[{\]]|null)")  # Of records, that is, and not "[INFO] starting"
CLOSES_ARRAY = re.compile(rb'\](?![ \t\r]*\n[ \t]+")')  # With a key on the next line, it is a slip
INDENT = re.compile(rb"\[[ \t\r]*\n([ \t]{1,64}+)(?:\{|(?s:.*?)\n\1\{)")  # The first record may be the damaged one
ARRAY_UNDECIDED = re.compile(rb"\[\s*+(?:n|nu|nul)?\Z")


class Extent(NamedTuple):
    """How far a record may reach."""

    to_bracket: re.Pattern[bytes]
    next_record: re.Pattern[bytes]  # Met before the last bracket, it shows that the record was cut short


def _extent(inner_newline: bytes, next_record: bytes) -> Extent:
    return Extent(re.compile(rb'(?:[^"\[\]{}\n]++|%b|%b)*+' % (_STRING, inner_newline)), re.compile(next_record))


ACROSS_LINES, WITHIN_A_LINE = _extent(rb"\n(?=[^{])", rb"\n\{"), _extent(rb"(?!)", rb"\n")


@cache
def indented(indent: str) -> Extent:
    starts = rb"%b\{|\]" % indent.encode()
    return _extent(rb"\n(?!%b)(?=[ \t]*+[^ \t])" % starts, rb"\n(?=%b)" % starts)


def next_record(indent: str | None, in_array: bool, is_pretty: bool) -> re.Pattern[bytes]:
    """What comes just before the record that follows a bad one."""
    if indent:
        return indented(indent).next_record
    if not is_pretty:
        return re.compile(rb"\n")
    return re.compile(rb"\},\r?\n(?=[ \t]{0,4}\{)|\n(?=\])" if in_array else rb"\n(?=\{)|\n\}")


def starts_like_json(head: bytes) -> bool:
    return head.removeprefix(codecs.BOM_UTF8).lstrip()[:1] in (b"{", b"[")
