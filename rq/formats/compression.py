"""Read gzip and Zstandard in bounded pieces."""

import gzip
import os
import zlib
from collections.abc import Callable, Iterator
from typing import BinaryIO

import zstandard

_GZIP = b"\x1f\x8b"
_SKIPPABLE_FRAMES = tuple(bytes([first]) + b"\x2a\x4d\x18" for first in range(0x50, 0x60))  # pzstd begins with one
_LONGEST_FRAME_HEADER = 18


def _starts_with(raw: BinaryIO, *marks: bytes) -> bool:
    return os.pread(raw.fileno(), 4, 0).startswith(marks)


def is_compressed(raw: BinaryIO) -> bool:
    return _starts_with(raw, _GZIP, zstandard.FRAME_HEADER, *_SKIPPABLE_FRAMES)


def decompressed(raw: BinaryIO, offset: int, size: int) -> Iterator[bytes]:
    """Yield the content from an offset on.

    Raises EOFError if the file is cut short, and ValueError if it is damaged.
    """
    is_gzip = _starts_with(raw, _GZIP)
    read: Callable[[int], bytes]
    if is_gzip:
        read = gzip.GzipFile(fileobj=raw).read1
    else:
        decompressor = zstandard.ZstdDecompressor(max_window_size=1 << 31)
        read = decompressor.stream_reader(raw, read_across_frames=True, closefd=False).read
    try:
        while chunk := read(size):
            if offset < len(chunk):
                yield chunk[offset:]
            offset = max(0, offset - len(chunk))
    except (gzip.BadGzipFile, zlib.error, zstandard.ZstdError) as error:
        if is_gzip and os.pread(raw.fileno(), 2, raw.tell() - 1) == _GZIP[:1]:
            raise EOFError from error  # Cut one byte into its next member
        raise ValueError(f"the compressed data is damaged ({error})") from error
    if not is_gzip and _ends_mid_frame(raw):
        raise EOFError


def _ends_mid_frame(raw: BinaryIO) -> bool:
    """Whether a Zstandard file is cut short, which the library's reader takes for a normal end.

    This hops from one block header to the next, as RFC 8878 lays them out.
    """
    file, at = raw.fileno(), 0
    while header := os.pread(file, _LONGEST_FRAME_HEADER, at):
        if header.startswith(_SKIPPABLE_FRAMES):
            at += 8 + int.from_bytes(header[4:8], "little")
            continue
        try:
            at += zstandard.frame_header_size(header)
            checksum = 4 * zstandard.get_frame_parameters(header).has_checksum
        except zstandard.ZstdError:
            return True
        is_last = False
        while not is_last:
            if len(block_header := os.pread(file, 3, at)) < 3:
                return True
            bits = int.from_bytes(block_header, "little")
            is_last, is_one_byte_repeated = bool(bits & 1), bits >> 1 & 3 == 1
            at += 3 + (1 if is_one_byte_repeated else bits >> 3)
        at += checksum
    return at > os.fstat(file).st_size
