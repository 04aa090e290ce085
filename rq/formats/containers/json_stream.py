"""Cut a file into JSON values: one per line, pretty-printed, in one array, or run together.

Holds one record in memory. A bad record costs only itself, and an unfinished last one is left for later.
"""

import codecs
import re
from collections.abc import Iterator
from functools import cache
from typing import NamedTuple

from rq.core import jsontext
from rq.formats.records import Rejected
from rq.formats.source import Container, Source, Value

# Between values. A backslash and an n is what Absolute Zero writes for a newline; a BOM recurs in joined files.
_GAP = re.compile(rb"(?:[ \t\r\n,]++|\\n|\xef\xbb\xbf)*+")
_STRING = rb'"(?:[^"\\\n]++|\\.)*+"'
_SCALAR = re.compile(_STRING + rb'|[^\s,\]"][^,\]\n]*+')
_OPENS_ALONE = re.compile(rb"\{[ \t\r]*(?:\n|\Z)")
_OPENS_ARRAY = re.compile(rb"\[\s*+(?:[{\]]|null)")  # Of records, that is, and not "[INFO] starting"
_CLOSES_ARRAY = re.compile(rb'\](?![ \t\r]*\n[ \t]+")')  # With a key on the next line, it is a slip
_INDENT = re.compile(rb"\[[ \t\r]*\n([ \t]{1,64}+)(?:\{|(?s:.*?)\n\1\{)")  # The first record may be the damaged one
_ARRAY_UNDECIDED = re.compile(rb"\[\s*+(?:n|nu|nul)?\Z")


class _RecordBounds(NamedTuple):
    """The patterns that find where a record ends."""

    to_bracket: re.Pattern[bytes]
    next_record: re.Pattern[bytes]  # Met before the last bracket, it shows that the record was cut short


def _bounds(inner_newline: bytes, next_record: bytes) -> _RecordBounds:
    return _RecordBounds(re.compile(rb'(?:[^"\[\]{}\n]++|%b|%b)*+' % (_STRING, inner_newline)), re.compile(next_record))


_ACROSS_LINES, _WITHIN_A_LINE = _bounds(rb"\n(?=[^{])", rb"\n\{"), _bounds(rb"(?!)", rb"\n")


@cache
def _indented_bounds(indent: str) -> _RecordBounds:
    starts = rb"%b\{|\]" % indent.encode()
    return _bounds(rb"\n(?!%b)(?=[ \t]*+[^ \t])" % starts, rb"\n(?=%b)" % starts)


def _resume_pattern(indent: str | None, in_array: bool, is_pretty: bool) -> re.Pattern[bytes]:
    """Return a pattern for what comes just before the record that follows a bad one."""
    if indent:
        return _indented_bounds(indent).next_record
    if not is_pretty:
        return re.compile(rb"\n")
    return re.compile(rb"\},\r?\n(?=[ \t]{0,4}\{)|\n(?=\])" if in_array else rb"\n(?=\{)|\n\}")


def _starts_like_json(head: bytes) -> bool:
    return head.removeprefix(codecs.BOM_UTF8).lstrip()[:1] in (b"{", b"[")


_MOST_FAILURES_IN_A_ROW = 10_000
_SHORTEST_SEARCH = 64 << 20
_LOOK_AHEAD = 1 << 18
_LONGEST_MARK = 80  # Of those by which a record is known to start
_BRACE = ord("{")
_NOT_AN_OBJECT = Rejected("not a JSON object")


class _UnfinishedError(Exception):
    """The file ends in the middle of a record."""

    pass


class _GiveUpError(Exception):
    """No further record can be found in the file."""

    def __init__(self, rejected: Rejected) -> None:
        self.rejected = rejected


def json_values(source: Source) -> Iterator[Value]:
    return _JsonSplitter(source).values()


class _JsonSplitter:
    def __init__(self, source: Source) -> None:
        self._source, self._cursor = source, source.cursor
        self._start = self._cursor.get("offset", 0)  # Of the buffer, in the file
        self._line = self._cursor.get("line", 1)
        self._chunks = source.chunks(self._start)
        self._buffer = bytearray()
        self._at = 0
        self._at_end = False
        self._damage: Rejected | None = None

    def values(self) -> Iterator[Value]:
        cursor, failures = self._cursor, 0
        if cursor.get("abandoned"):
            return
        try:
            while self._skip_gap():
                before = self._at
                yield from self._whole_lines()
                if self._at != before:
                    failures = 0
                elif (value := self._next_value()) is not None:
                    failures = failures + 1 if type(value.data) is Rejected else 0
                    cursor["offset"], cursor["line"] = self._start + self._at, self._line
                    yield value
                    if failures >= _MOST_FAILURES_IN_A_ROW:
                        raise _GiveUpError(Rejected(f"{failures:,} bad records in a row"))
            cursor["offset"], cursor["line"] = self._start + self._at, self._line
            self._source.unfinished |= bool(cursor.get("in_array"))
        except _UnfinishedError:
            self._source.unfinished = True
        except _GiveUpError as error:
            self._damage = error.rejected
        if self._damage:
            cursor["abandoned"], self._source.unfinished = True, False
            yield Value(self._line, self._damage.with_the_rest())

    def _read_more(self) -> bool:
        """Extend the buffer, and drop what lies before the current place."""
        self._start += self._at
        del self._buffer[: self._at]
        self._at = 0
        before = len(self._buffer)
        # Doubling keeps a record that is scanned again after each read from taking quadratic time
        wanted = min(2 * before, self._source.max_record_size + 1)
        try:
            for chunk in self._chunks:
                self._buffer += chunk
                if len(self._buffer) >= wanted:
                    return True
        except ValueError as error:
            self._damage = Rejected.because_of(error)
        self._at_end = True
        return len(self._buffer) > before

    def _advance(self, to: int) -> None:
        self._line += self._buffer.count(b"\n", self._at, to)
        self._at = to

    def _give_up_at(self) -> int:
        """Return the offset at which to stop looking for a record.

        A small compressed file can unpack almost without end.
        """
        return self._start + self._at + max(self._source.max_record_size - 16, _SHORTEST_SEARCH)

    def _skip_gap(self) -> bool:
        limit = self._give_up_at()
        while True:
            gap = _GAP.match(self._buffer, self._at)
            assert gap
            self._advance(gap.end())
            if len(self._buffer) - self._at >= _LOOK_AHEAD or self._at_end:
                return self._at < len(self._buffer)
            if self._start + self._at > limit and self._source.is_compressed():
                raise _GiveUpError(Rejected(f"blank space {self._source.too_large().reason}", is_over_limit=True))
            self._read_more()

    def _whole_lines(self) -> Iterator[Value]:
        """Yield lines that are one object each, which is the common case and must be quick."""
        buffer, at, cursor, longest = self._buffer, self._at, self._cursor, self._source.max_record_size + 1
        if (at and buffer[at - 1] != ord("\n")) or cursor.get("in_array"):
            return
        while (end := buffer.find(b"\n", at, at + longest)) > at + 2 and buffer[at] == _BRACE:
            try:
                data, replaced = jsontext.parse(buffer[at:end])
            except ValueError:
                return
            line, at = self._line, end + 1
            self._at, self._line = at, line + 1
            cursor["offset"], cursor["line"], cursor["by_line"] = self._start + at, line + 1, True
            yield Value(line, data, replaced)

    def _next_value(self) -> Value | None:
        cursor, line, first = self._cursor, self._line, self._buffer[self._at : self._at + 1]
        in_array = cursor.get("in_array", False)
        opens_array = first == b"[" and not (in_array or cursor.get("by_line"))
        if opens_array and _ARRAY_UNDECIDED.match(self._buffer, self._at):
            raise _UnfinishedError
        indent = _INDENT.match(self._buffer, self._at) if opens_array else None
        opens_array = opens_array and bool(indent or _OPENS_ARRAY.match(self._buffer, self._at))
        if opens_array or (in_array and _CLOSES_ARRAY.match(self._buffer, self._at)):
            self._at += 1
            cursor["in_array"], cursor["indent"] = not in_array, indent[1].decode() if indent else None
            cursor["offset"], cursor["line"] = self._start + self._at, line
            return None
        if first == b"{" and (record_indent := cursor.get("indent")):
            return self._indented_record(record_indent)
        if first not in b"{[":
            is_element = in_array and (first == b"n" or not cursor.get("indent"))
            return self._scalar() if is_element else self._reject(_NOT_AN_OBJECT)
        spans_lines = not cursor.get("by_line") or bool(_OPENS_ALONE.match(self._buffer, self._at))
        length = self._measure(_ACROSS_LINES if spans_lines else _WITHIN_A_LINE)
        if isinstance(length, Rejected):
            return self._reject(length)
        text = self._buffer[self._at : self._at + length]
        self._advance(self._at + length)
        try:
            return Value(line, *jsontext.parse(text))
        except ValueError as error:
            # What trails a broken record on its line is part of it, unless another record plainly follows
            rest = re.compile(rb"(?!\s*(?:\\n|[{,\]]))[^\n]*").match(self._buffer, self._at)
            self._at = rest.end() if rest and not in_array else self._at
            return Value(line, Rejected.because_of(error))

    def _indented_record(self, spaces: str) -> Value:
        """Read a record of a pretty-printed array.

        Indentation shows where the next starts, even if brackets are missing.
        """
        line, length = self._line, self._measure(_indented_bounds(spaces))
        if isinstance(length, Rejected):
            return self._reject(length)
        end, indent = self._at + length, spaces.encode()
        is_closed = self._buffer.endswith(b"\n%b}" % indent, 0, end) or self._buffer.find(b"\n", self._at, end) < 0
        if not is_closed and re.compile(rb",?[ \t\r]*\n%b[ \t}]" % indent).match(self._buffer, end):
            return self._reject(Rejected("not valid JSON (the record is closed too early)"))
        try:
            value = Value(line, *jsontext.parse(self._buffer[self._at : end]))
        except ValueError as error:
            return self._reject(Rejected.because_of(error))
        self._advance(end)
        return value

    def _measure(self, bounds: _RecordBounds) -> int | Rejected:
        """Return the length of the object or list that starts here, or what is wrong with it."""
        length = depth = 0
        while True:
            run = bounds.to_bracket.match(self._buffer, self._at + length)
            assert run
            length = run.end() - self._at
            stop = self._buffer[run.end() : run.end() + 2]
            if length >= self._source.max_record_size:
                return self._source.too_large()
            if stop and stop[0] in b"{[]}":
                depth += 1 if stop[0] in b"{[" else -1
                length += 1
                if depth == 0:
                    return length
                if depth > jsontext.MAX_DEPTH:
                    return Rejected.because_of(jsontext.too_deep())
                continue
            line_ended = bounds.next_record.match(self._buffer, run.end())
            if line_ended or (stop[:1] == b'"' and self._buffer.find(b"\n", run.end()) >= 0):
                return Rejected("not valid JSON (the record is cut short)")
            if len(self._buffer) - self._at > self._source.max_record_size:
                return self._source.too_large()
            scanned = len(self._buffer) - self._at
            if not self._read_more():
                raise _UnfinishedError
            while stop[:1] == b'"' and self._is_mid_text(scanned) and self._read_more():
                pass

    def _is_mid_text(self, scanned: int) -> bool:
        """Whether a string that was open surely still is after reading more, and is within the size limit."""
        has_end = any(self._buffer.find(end, self._at + scanned) >= 0 for end in (b'"', b"\n"))
        return not has_end and len(self._buffer) - self._at <= self._source.max_record_size

    def _scalar(self) -> Value:
        found = _SCALAR.match(self._buffer, self._at)
        if found is None:
            return self._reject(_NOT_AN_OBJECT)
        if found.end() == len(self._buffer) and self._at_end:
            raise _UnfinishedError
        self._at = found.end()
        return Value(self._line, None if found[0].strip() == b"null" else _NOT_AN_OBJECT)

    def _reject(self, rejected: Rejected) -> Value:
        """Reject the current record and skip to where the next should start, without holding what lies between."""
        line, limit = self._line, self._give_up_at()
        pretty = _OPENS_ALONE.match(self._buffer, self._at)
        resume = _resume_pattern(self._cursor.get("indent"), self._cursor.get("in_array", False), bool(pretty))
        while not (found := resume.search(self._buffer, self._at)):
            self._advance(max(self._at, len(self._buffer) - _LONGEST_MARK))
            if self._start + self._at > limit and self._source.is_compressed():
                self._line = line
                raise _GiveUpError(rejected)
            if not self._read_more():
                if not (rejected.is_over_limit or pretty):
                    raise _UnfinishedError
                self._advance(len(self._buffer))
                return Value(line, rejected)
        self._advance(found.end())
        return Value(line, rejected)


JSON = Container("JSON", _starts_like_json, lambda source, _: json_values(source))
