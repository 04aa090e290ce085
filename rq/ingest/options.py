"""How the user wants files read. Options are remembered per file."""

import os
import re
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

import orjson

from rq.conversation.tokenizer import load as load_tokenizer
from rq.core.attempts import is_earlier_attempt
from rq.core.commands import command_line
from rq.core.errors import IngestError, refusing_odd_values
from rq.core.values import INT64
from rq.core.wording import nearest
from rq.formats.layout import MAPPABLE
from rq.formats.registry import LAYOUTS

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_LARGEST_SIZE = 1 << 50


class IngestOptions(NamedTuple):
    """The options of `rq ingest` that decide how a file is read. Those that were not given are None."""

    run: str | None = None
    split: str | None = None
    mapping: dict[str, str] | None = None
    reader: str | None = None
    tokenizer: str | None = None
    tokenizer_hint: str | None = None
    max_record_size: int | None = None
    records: str | None = None
    group_size: int | None = None
    step: int | None = None

    def given(self) -> dict[str, object]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def over(self, remembered: "IngestOptions") -> "IngestOptions":
        return IngestOptions._make(old if new is None else new for new, old in zip(self, remembered, strict=True))

    def stored(self) -> str:
        return orjson.dumps(self.given(), option=orjson.OPT_SORT_KEYS).decode()

    def advice(self, names: Sequence[str], suggested: Sequence[str], database: str) -> str:
        """Return a sentence with the whole command to try: these options, and the suggested ones."""
        if not suggested:
            return ""
        kept = self._replace(mapping=None, records=None, reader=None, tokenizer_hint=None).given()
        flags = [word for name, value in kept.items() for word in (f"--{name.replace('_', '-')}", str(value))]
        paths = [f"./{name}" if name.startswith("-") and name != "-" else name for name in names]
        command = command_line(["ingest", *paths, *flags, *suggested], database)
        if has_blanks(suggested):
            return f"If it does hold rollouts, put a key in place of each KEY:\n  {command}"
        return f" If it does hold rollouts, try:\n  {command}"

    @classmethod
    def load(cls, stored: str | None) -> "IngestOptions":
        return cls(**orjson.loads(stored or "{}"))


def has_blanks(suggested: Sequence[str]) -> bool:
    return "output=KEY" in suggested


def parse_options(
    run: str | None = None,
    split: str | None = None,
    map: Mapping[str, str] | Iterable[str] | None = None,
    reader: str | None = None,
    tokenizer: str | os.PathLike[str] | None = None,
    max_record_size: int | str | None = None,
    records: str | None = None,
    group_size: int | None = None,
    step: int | None = None,
) -> IngestOptions:
    if run is not None and (not run.strip() or is_earlier_attempt(run) or not run.isprintable()):
        raise IngestError("--run needs a printable name without '~', which marks a run's earlier attempts")
    if split not in (None, "train", "val"):
        raise IngestError(f"--split is train or val, not {split}")
    if reader is not None and reader not in LAYOUTS:
        raise IngestError(f"there is no reader named {reader}. {nearest(reader, LAYOUTS)}")
    if records is not None and not records.strip():
        raise IngestError("--records takes the dotted path of a list, as in --records results")
    if group_size is not None and not (type(group_size) is int and group_size > 0 and group_size in INT64):
        raise IngestError(f"--group-size takes a number of rows, 1 or more, not {group_size}")
    if step is not None and not (type(step) is int and step in INT64):
        raise IngestError(f"--step takes one whole number, not {step}")
    name = None if tokenizer is None else os.fspath(tokenizer)
    if name is not None:
        name = os.path.abspath(name) if os.path.exists(name) else name
        load_tokenizer(name)  # Fail now, before any file is read again for it
    size = _size(max_record_size)
    options = IngestOptions(run, split, _mapping(map), reader, name, None, size, records, group_size, step)
    with refusing_odd_values(IngestError):
        for text in (name or "", records or "", *(options.mapping or {}).values()):
            text.encode()
    return options


def _mapping(given: Mapping[str, str] | Iterable[str] | None) -> dict[str, str] | None:
    if isinstance(given, Mapping):
        given = [f"{name}={key}" for name, key in given.items()]
    mapping = {}
    for pair in [given] if isinstance(given, str) else given or ():
        name, _, key = (part.strip() for part in pair.partition("="))
        if not key:
            raise IngestError(f"--map takes FIELD=KEY, as in --map output=text, not {pair}")
        if name not in MAPPABLE:
            raise IngestError(f"--map can't set {name}. {nearest(name, MAPPABLE)}")
        mapping[name] = key
    return mapping or None


def _size(given: int | str | None) -> int | None:
    if given is None:
        return None
    found = re.fullmatch(r"([0-9]+(?:\.[0-9]+)?) ?([kmg]?)(?:i?b)?", str(given).strip().lower())
    size = float(found[1]) * _UNITS[found[2]] if found else 0
    if not 1 <= size <= _LARGEST_SIZE:
        raise IngestError(f"--max-record-size takes a size such as 512M, not {given}")
    return int(size)
