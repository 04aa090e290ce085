"""Reduce records to the rows that the store takes: ids, measures of the text, and `extra` with its bulk set apart."""

from operator import attrgetter
from typing import Any

import zstandard
from xxhash import xxh3_64_hexdigest

from rq.conversation.answer_matching import answer_matches
from rq.conversation.answers import final_answer
from rq.conversation.cutting import Conversation
from rq.conversation.measures import Measures, measure
from rq.conversation.other_templates import known_from_template
from rq.conversation.parts import packed
from rq.core import jsontext
from rq.core.attempts import current_name
from rq.core.values import LARGEST_NUMBER, id_key, own_id
from rq.formats.records import Record
from rq.ingest.extra_dedup import deduplicate
from rq.ingest.options import IngestOptions
from rq.store.packed_rows import (
    OWN_ID,
    SAME_PROMPT,
    WRITERS_KEY,
    ColumnValues,
    Membership,
    PackedRows,
    bindable,
    hex_id,
    number_id,
    wording_id,
)
from rq.store.summaries.fields import MOST_KEYS

_BULKY_FROM = 256
_REPETITION_WINDOW = 2048
_FRAME_OVERHEAD = 9
_NUL = 0
_OPEN_THINKING = ("<think>", "<think>\n")
_NOT_MEASURED = Measures()
_AS_THEY_ARE = ("score", "advantage", "has_nonfinite_advantage", "request_id", "stop_reason", "tokens", "turn")


class Packer:
    """Collects one batch of one file. `add` does what needs the text while that is still in the processor's cache."""

    def __init__(self, file_name: str, options: IngestOptions) -> None:
        self.size = 0
        self._file_name, self._options = file_name, options
        self._compress = zstandard.ZstdCompressor(level=1, write_content_size=False).compress
        self._records: list[Record] = []
        self._measured: list[tuple[Any, ...]] = []
        self._parts: list[bytes | None] = []
        self._answers: list[str | None] = []
        self._have_nul: list[bool | None] = []
        self._measures: list[Measures] = []
        self._source_ids: list[str | None] = []
        self._memberships: list[Membership] = []
        self._membership_numbers: dict[tuple[Any, ...], int] = {}

    def add(self, record: Record, position: int) -> None:
        _set_huge_numbers_aside(record)
        text, truth = record.output, record.ground_truth
        truth_key = truth if type(truth) is str else jsontext.dump_bytes(truth)
        key = (
            record.input,
            truth_key,
            record.step,
            record.split,
            record.group_id,
            record.task,
            record.prompt_id,
            record.exported and (record.exported.run, record.exported.group_id),
        )
        number = self._membership_numbers.get(key)
        if number is None:
            number = self._membership_numbers[key] = len(self._memberships)
            self._memberships.append(self._membership(record))
        output = chars = repetition = output_hash = parts = answer = None
        measures = _NOT_MEASURED
        if text is not None:
            output, chars = text.encode(), len(text)
            prompt, known = record.input or "", record.known
            if not known and (by_template := known_from_template(output, prompt)):
                known = by_template
            conversation = Conversation(output, known, prompt.endswith(_OPEN_THINKING))
            parts, measures = packed(conversation.parts), measure(conversation, record.episode is not None)
            answer = final_answer(output, conversation.parts)
            output_hash, tail = number_id(output), output[-_REPETITION_WINDOW:]
            if tail:
                repetition = 100 * len(tail) // max(1, len(self._compress(tail)) - _FRAME_OVERHEAD) / 100
            self.size += len(output)
        extra = jsontext.dump_bytes(record.extra)
        self.size += len(extra) + 500
        bulk = None
        if len(extra) > _BULKY_FROM:
            narrow = jsontext.dump_bytes({name: _without_bulk(value) for name, value in record.extra.items()})
            if narrow != extra:
                extra, bulk = narrow, deduplicate(extra, output, self._memberships[number].input)
        self._measured.append((number, position, chars, repetition, output_hash, extra.decode(), output, bulk))
        self._parts.append(parts)
        self._answers.append(answer)
        self._have_nul.append(True if output and _NUL in output else None)
        self._measures.append(measures)
        self._source_ids.append(record.exported.id if record.exported else own_id(record.extra.get("id")))
        record.input, record.output, record.ground_truth, record.extra = None, None, None, {}  # Free the bulk
        record.conversation = record.known = None
        self._records.append(record)

    def _membership(self, record: Record) -> Membership:
        text = None if record.input is None else record.input.encode()
        truth = jsontext.dump_bytes(record.ground_truth)
        wording = wording_id(text, truth)
        prompt_id = hex_id("task", record.task) if record.task is not None else record.prompt_id or wording
        self.size += len(text or b"") + len(truth)
        run = group = None
        if record.group_id is not None:
            group = WRITERS_KEY + record.group_id
        elif record.task is not None:
            group = WRITERS_KEY + record.task
        elif record.exported:
            group = record.exported.group_id and OWN_ID + record.exported.group_id
        elif text:
            group = SAME_PROMPT + prompt_id
        if record.exported and not self._options.run:
            run = current_name(record.exported.run)
        stored_truth = None if record.ground_truth is None else truth.decode()
        split = self._options.split or record.split
        return Membership(run, split, record.step, group, prompt_id, wording, text, stored_truth)

    def rows(self) -> PackedRows:
        records = self._records
        columns: list[list[Any]] = [list(column) for column in zip(*self._measured, strict=True)] or [[]] * 8
        member_of, positions, chars, repetitions, output_hashes, extras, outputs, bulk = columns
        entries: ColumnValues = {name: list(map(attrgetter(name), records)) for name in _AS_THEY_ARE}
        entries |= {"position": positions, "chars": chars, "repetition": repetitions, "extra": extras}
        entries["output_hash"] = output_hashes
        entries["id"] = [
            (record.exported and record.exported.id)
            or xxh3_64_hexdigest(
                f"{self._file_name}\0{position}\0{self._memberships[number].prompt_id}{output_hash}\0{record.score}"
                f"\0{record.step}\0{record.request_id}\0{extra}".encode()
            )
            for record, (number, position, _, _, output_hash, extra, _, _) in zip(records, self._measured, strict=True)
        ]
        truths = [self._memberships[number].ground_truth for number in member_of]
        entries["final_answer"] = self._answers
        entries["answer_matches"] = list(map(answer_matches, self._answers, truths))
        entries["has_nul"] = self._have_nul
        entries["request_key"] = [request_id and id_key(request_id) for request_id in entries["request_id"]]
        entries["truncated"] = [record.hit_length_limit() for record in records]
        for name in ("episode", "twin"):
            entries[name] = [None if key is None else number_id(key.encode()) for key in map(attrgetter(name), records)]
        entries["twin_rank"] = [None if record.twin is None else int(record.twin_rank) for record in records]
        entries |= zip(Measures._fields, map(list, zip(*self._measures, strict=True)), strict=False)
        texts: ColumnValues = {"parts": self._parts, "output": outputs}
        source_ids = self._source_ids if any(self._source_ids) else None
        return PackedRows(self._memberships, member_of, bindable(entries), bindable(texts), bulk, source_ids)


def _set_huge_numbers_aside(record: Record) -> None:
    """A score or advantage beyond LARGEST_NUMBER becomes null, as an infinite one does, and is kept in `extra`."""
    if record.score is not None and abs(record.score) > LARGEST_NUMBER:
        record.extra.setdefault("score", record.score)
        record.score = None
    if record.advantage is not None and abs(record.advantage) > LARGEST_NUMBER:
        record.extra.setdefault("advantage", record.advantage)
        record.advantage, record.has_nonfinite_advantage = None, True


def _without_bulk(value: Any) -> Any:
    """Put an empty value in place of each bulky one, so that its key and type can still be seen."""
    if isinstance(value, dict):
        return {} if len(value) > MOST_KEYS else {key: _without_bulk(item) for key, item in value.items()}
    if isinstance(value, str | list) and (len(value) > _BULKY_FROM or len(jsontext.dump_bytes(value)) > _BULKY_FROM):
        return value[:0]
    return value
