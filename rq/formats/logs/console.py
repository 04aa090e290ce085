"""The lines of metrics that verl, slime and miles print among their other output."""

import os
import re
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice

from rq.formats.logs.log_format import LogFormat, Scalars, is_a_metric, may_be_written_on
from rq.formats.source import Source

_LINE = re.compile(
    rb"step:(?P<verl>[0-9]{1,15}) - (?P<pairs>[^\r\n]*)"
    rb"| - (?:rollout|perf|eval|step|critic-step) (?P<slime>[0-9]{1,15}): \{(?P<items>'[^\r\n]*)\}"
)
_NUMBER = r"(?:(?:np|numpy)\.\w+\(|tensor\()?(-?(?:[0-9.]+(?:e[-+]?[0-9]+)?|nan|inf)|True|False)"
# What follows a value may be another process's line, which cut in
_PAIR = re.compile(rf"([^\s].{{0,200}}?):{_NUMBER}(?![\w.:/-])")
_ITEM = re.compile(rf"'([^']{{1,200}})': {_NUMBER}(?![\w.])")
_SUFFIXES = (".log", ".out", ".err", ".txt", ".stdout", ".stderr")
_MEGABYTES_FIRST, _LAST_BYTES, _LONGEST_LINE = 4, 1 << 20, 4 << 20


def _recognise(source: Source, head: bytes) -> bool:
    """A log may open with pages of configuration, so both of its ends are searched."""
    suffix = os.path.splitext(re.sub(r"\.[0-9]+$", "", source.name))[1].lower()
    may_be_text = b"\0" not in head[:1024] and (source.was_named or not suffix)
    if not (may_be_text or suffix in _SUFFIXES):  # A crash may leave NULs in a log
        return False
    if any(any(_scalars_in(chunk)) for chunk in islice(source.chunks(), _MEGABYTES_FIRST)):
        return True
    tail = source.chunks(max(0, os.path.getsize(source.path) - _LAST_BYTES))
    return not source.is_compressed() and any(_scalars_in(next(tail, b"")))


def _read(source: Source) -> Iterator[Scalars]:
    offset, rest = source.cursor.get("offset", 0), b""
    for chunk in source.chunks(offset):
        text = rest + chunk
        end = max(text.rfind(b"\n"), text.rfind(b"\r")) + 1 or (len(text) if len(text) > _LONGEST_LINE else 0)
        yield from _scalars_in(text[:end])
        offset, rest = offset + end, text[end:]
        source.cursor["offset"] = offset
    if _LINE.search(rest):
        source.unfinished = may_be_written_on(source.path)
        if not source.unfinished:
            yield from _scalars_in(rest)


def _scalars_in(text: bytes) -> Iterator[Scalars]:
    has_marks = b"step:" in text or b": {'" in text  # Far quicker than the pattern
    for line in _LINE.finditer(text) if has_marks else ():
        if line["verl"]:
            pairs = map(_PAIR.match, line["pairs"].decode(errors="replace").split(" - "))
            items = [(pair[1], pair[2]) for pair in pairs if pair]
        else:
            items = _ITEM.findall(line["items"].decode(errors="replace"))
        values = {}
        for name, number in items:
            with suppress(ValueError):
                values[name] = float({"True": "1", "False": "0"}.get(number, number))
        if values := {name: value for name, value in values.items() if is_a_metric(name)}:
            yield int(line["verl"] or line["slime"]), values


CONSOLE = LogFormat("console", _recognise, _read)
