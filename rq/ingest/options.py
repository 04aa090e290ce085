"""How the user wants files read. Options are remembered per file."""

import os
import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

import orjson

from rq.conversation.tokenizer import load as load_tokenizer
from rq.core.errors import IngestError, nearest, refusing_odd_values
from rq.formats.layout import MAPPABLE
from rq.formats.registry import LAYOUTS
from rq.store.attempts import is_earlier_attempt

_UNITS = {"": 1, "k": 1 << 10, "m": 1 << 20, "g": 1 << 30}
_LARGEST_SIZE = 1 << 50


class IngestOptions(NamedTuple):
    """None means not given."""

    run: str | None = None
    split: str | None = None
    mapping: dict[str, str] | None = None
    reader: str | None = None
    tokenizer: str | None = None
    tokenizer_hint: str | None = None
    max_record_size: int | None = None

    def given(self) -> dict[str, object]:
        return {name: value for name, value in self._asdict().items() if value is not None}

    def over(self, remembered: "IngestOptions") -> "IngestOptions":
        return IngestOptions._make(old if new is None else new for new, old in zip(self, remembered, strict=True))

    def stored(self) -> str:
        return orjson.dumps(self.given(), option=orjson.OPT_SORT_KEYS).decode()

    @classmethod
    def load(cls, stored: str | None) -> "IngestOptions":
        return cls(**orjson.loads(stored or "{}"))


def parse_options(
    run: str | None,
    split: str | None,
    mapping: Mapping[str, str] | Iterable[str] | None,
    reader: str | None,
    tokenizer: str | os.PathLike[str] | None,
    max_record_size: int | str | None,
) -> IngestOptions:
    if run is not None and (not run.strip() or is_earlier_attempt(run) or not run.isprintable()):
        raise IngestError("--run needs a printable name without '~', which marks a run's earlier attempts")
    if split not in (None, "train", "val"):
        raise IngestError(f"--split is train or val, not {split}")
    if reader is not None and reader not in LAYOUTS:
        raise IngestError(f"there is no reader named {reader}. {nearest(reader, LAYOUTS)}")
    name = None if tokenizer is None else os.fspath(tokenizer)
    if name is not None:
        name = os.path.abspath(name) if os.path.exists(name) else name
        load_tokenizer(name)  # Fail now, before any file is read again for it
    options = IngestOptions(run, split, _mapping(mapping), reader, name, None, _size(max_record_size))
    with refusing_odd_values(IngestError):
        for text in (name or "", *(options.mapping or {}).values()):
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
