"""Read the samples in slime's and miles' .pt files, without torch."""

import os
import re
import zipfile
import zlib
from collections.abc import Callable, Iterator

from rq.formats.containers.to_json import ToJson, budget_for
from rq.formats.containers.unpickle import unpickle
from rq.formats.records import Rejected
from rq.formats.source import Container, NotRolloutsError, Source, Value

_SAMPLES_KEY = re.compile(rb"(?:\x07\0\0\0|\x8c\x07)samples")
_MOST_COMPRESSION = 20
_NO_SAMPLES = "a checkpoint or archive"


def _is_pickled(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"\x80\x02", b"\x80\x03", b"\x80\x04", b"\x80\x05"))


def _values(source: Source, head: bytes) -> Iterator[Value]:
    if not head.startswith(b"PK"):  # Before July 2025 slime wrote a plain pickle of the list
        if not (b"prompt" in head and (b"response" in head or b"tokens" in head)):
            raise NotRolloutsError(_NO_SAMPLES)
        with open(source.path, "rb") as file:
            yield from _samples(source, os.path.getsize(source.path), file.read, None)
        return
    if b"data.pkl" not in head[:512]:
        raise NotRolloutsError(_NO_SAMPLES)
    if not zipfile.is_zipfile(source.path):  # Its directory is written last
        if not _SAMPLES_KEY.search(head):
            raise NotRolloutsError(_NO_SAMPLES)
        source.unfinished = True
        return
    try:
        with zipfile.ZipFile(source.path) as archive:
            member = next(info for info in archive.infolist() if info.filename.endswith("data.pkl"))
            with archive.open(member) as pickled:
                if not _SAMPLES_KEY.search(pickled.read(1 << 16)):
                    raise NotRolloutsError(_NO_SAMPLES)

            def storage(key: str) -> bytes:
                with archive.open(f"{member.filename.removesuffix('.pkl')}/{key[:100]}") as data:
                    return data.read(source.max_record_size)

            yield from _samples(source, member.file_size, lambda: archive.read(member), storage)
    except (zipfile.BadZipFile, zlib.error, StopIteration, EOFError, NotImplementedError) as error:
        raise OSError(f"damaged archive ({error})") from error


def _samples(
    source: Source, size: int, read: Callable[[], bytes], storage: Callable[[str], bytes] | None
) -> Iterator[Value]:
    try:
        # The limit is for a sample, and there are many. But a small archive must not unpack without end
        if size > max(source.max_record_size, _MOST_COMPRESSION * os.path.getsize(source.path)):
            raise ValueError(source.too_large().reason)
        content = unpickle(read())[0]
    except ValueError as error:
        raise OSError(str(error)) from error
    samples, step = (
        (content.get("samples"), content.get("rollout_id")) if isinstance(content, dict) else (content, None)
    )
    if not isinstance(samples, list):
        raise NotRolloutsError(_NO_SAMPLES)
    to_json = ToJson(budget_for(size + os.path.getsize(source.path)), storage)
    for number, sample in enumerate(samples, 1):
        if number > source.cursor.get("row", 0):
            source.cursor["row"], to_json.replaced = number, False
            try:
                data = to_json(sample)
                if isinstance(data, dict) and type(step) is int:  # A sample's own rollout_id is something else
                    data["step"] = step
                yield Value(number, data, to_json.replaced)
            except ValueError as error:
                yield Value(number, Rejected.because_of(error))


TORCH_FILE = Container("a pickle", _is_pickled, _values)
