"""Reduce records to the rows that the store takes: ids, measures of the text, and `extra` with its bulk set apart."""

from typing import Any

import zstandard
from xxhash import xxh3_64_hexdigest

from rq import jsontext
from rq.formats.base import Record
from rq.ingest.naming import current_name
from rq.ingest.options import Options
from rq.store.fields import MOST_KEYS
from rq.store.rows import OWN_ID, SAME_PROMPT, WRITERS_KEY, Place, Prompt, StoredRow, number_id

_BULKY_FROM = 256
_REPETITION_WINDOW = 2048
_compress = zstandard.ZstdCompressor(level=1, write_content_size=False).compress
_FRAME_OVERHEAD = len(_compress(b""))


class Packer:
    """Collects one batch of one file."""

    def __init__(self, file_name: str, options: Options) -> None:
        self.rows: list[StoredRow] = []
        self.prompts: dict[str, Prompt] = {}
        self.size = 0
        self._file_name, self._options = file_name, options
        self._places: dict[tuple[Any, ...], Place] = {}

    def add(self, record: Record, position: int) -> None:
        prompt_id = self._prompt_id(record)
        output = chars = repetition = output_hash = None
        if record.output is not None:
            output, chars = record.output.encode(), len(record.output)
            output_hash, repetition = number_id(output), _repetition(output)
        extra = whole = jsontext.dump_bytes(record.extra)
        if len(whole) > _BULKY_FROM:
            extra = jsontext.dump_bytes({key: _without_bulk(value) for key, value in record.extra.items()})
        identity = (
            f"{self._file_name}\0{position}\0{prompt_id}{output_hash}{record.score}\0{record.step}\0{record.request_id}"
        )
        self.size += len(output or b"") + len(whole) + 300
        values = (
            position,
            record.score,
            record.advantage,
            record.request_id,
            record.stop_reason,
            record.hit_length_limit(),
            record.tokens,
            chars,
            repetition,
            output_hash,
            record.turn,
            int(record.twin_rank),
            extra.decode(),
        )
        self.rows.append(
            StoredRow(
                self._place(record, prompt_id),
                (record.exported and record.exported.id) or xxh3_64_hexdigest(identity.encode() + whole),
                None if record.episode is None else number_id(record.episode.encode()),
                None if record.twin is None else number_id(record.twin.encode()),
                record.twin_rank,
                values,
                output,
                None if record.foreign_spans is None else jsontext.dumps(record.foreign_spans),
                None if extra == whole else whole,
            )
        )

    def _prompt_id(self, record: Record) -> str:
        text = None if record.input is None else record.input.encode()
        truth = jsontext.dump_bytes(record.ground_truth)
        prompt_id = xxh3_64_hexdigest(truth if text is None else b"%b\0%b" % (truth, text))
        if prompt_id not in self.prompts:
            self.prompts[prompt_id] = Prompt(text, None if record.ground_truth is None else truth.decode())
            self.size += len(text or b"") + len(truth)
        return prompt_id

    def _place(self, record: Record, prompt_id: str) -> Place:
        run = group = None
        if record.group_id is not None:
            group = WRITERS_KEY + record.group_id
        elif record.exported:
            group = record.exported.group_id and OWN_ID + record.exported.group_id
        else:
            group = SAME_PROMPT + prompt_id if record.input else None
        if record.exported and not self._options.run:
            run = current_name(record.exported.run)
        key = (run, self._options.split or record.split, record.step, prompt_id, group)
        return self._places.get(key) or self._places.setdefault(key, Place(*key))


def _repetition(output: bytes) -> float | None:
    tail = output[-_REPETITION_WINDOW:]
    return round(len(tail) / max(1, len(_compress(tail)) - _FRAME_OVERHEAD), 2) if tail else None


def _without_bulk(value: Any) -> Any:
    """A bulky value gives way to an empty one, so that its key and type can still be seen."""
    if isinstance(value, dict):
        return {} if len(value) > MOST_KEYS else {key: _without_bulk(item) for key, item in value.items()}
    if isinstance(value, str | list) and (len(value) > _BULKY_FROM or len(jsontext.dump_bytes(value)) > _BULKY_FROM):
        return value[:0]
    return value
