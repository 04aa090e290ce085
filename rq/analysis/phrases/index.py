"""Index which texts hold which phrases of 1 to 4 words. A phrase is known only by a hash until it is asked for."""

import re
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from rq.analysis.inference.arrays import Floats, Integers, Mask
from rq.query.text.search_syntax import UNSPACED

Hashes = NDArray[np.uint64]

LONGEST_TEXT = 24_000  # In bytes. Of a longer one, both ends are read
_MOST_WORDS, _LONGEST_PHRASE = 4, 80
_BATCH_BYTES = 1 << 17
_BASE = 0x9E3779B97F4A7C15
_TEXT_BITS = np.uint64(0xFFFF)  # A key is a phrase's hash, with the number of a text in these bits


def shortened(text: bytes) -> bytes:
    half = LONGEST_TEXT // 2
    if len(text) <= LONGEST_TEXT:
        return text
    ends = text[:half].rpartition(b" ")[0] or text[:half], text[-half:].partition(b" ")[2] or text[-half:]
    return b"\n".join(end.decode(errors="ignore").encode() for end in ends)


class PhraseIndex:
    """The phrases that at least `least` texts hold. It takes up to 65,536 texts, each of them `shortened`."""

    def __init__(self, texts: Sequence[bytes], least: int, thread_count: int) -> None:
        self._texts = texts
        with ThreadPoolExecutor(thread_count) as threads:  # numpy lets go of the interpreter
            keys = np.concatenate(list(threads.map(partial(_distinct_keys, texts), _batches(texts))))
        keys.sort()
        counts = np.diff(np.flatnonzero(_differs(keys | _TEXT_BITS)), append=len(keys))
        keys, self.counts = keys[np.repeat(counts >= least, counts)], counts[counts >= least]
        self._starts = np.cumsum(self.counts) - self.counts
        self._hashes = keys[self._starts] | _TEXT_BITS
        self._holders = (keys & _TEXT_BITS).astype(np.uint16)

    def __len__(self) -> int:
        return len(self.counts)

    def totals(self, weights: Floats | Mask) -> Floats:
        """For each phrase, the sum of the weights of the texts that hold it."""
        return self._summed(weights.astype(np.float32)[self._holders])

    def spread(self, clusters: Integers) -> Floats:
        """For each phrase, how many clusters hold it. The texts of a cluster must stand together."""
        is_new = _differs(clusters.astype(np.int32)[self._holders])
        is_new[self._starts] = True
        return self._summed(is_new.astype(np.float32))

    def texts_with(self, phrase: int) -> NDArray[np.uint16]:
        """The numbers of the texts that hold a phrase."""
        start = int(self._starts[phrase])
        numbers: NDArray[np.uint16] = self._holders[start : start + self.counts[phrase]]
        return numbers

    def spelled(self, phrases: Integers) -> list[str]:
        firsts = self._holders[self._starts[phrases]]
        texts = [self._texts[number] for number in np.unique(firsts)]
        wanted, spellings = self._hashes[phrases], {}
        may_be_wanted = np.zeros(1 << 20, bool)
        may_be_wanted[wanted >> np.uint64(44)] = True
        for some in _batches(texts):
            for found in _phrases(texts, some):
                for at in np.flatnonzero(found.is_phrase & may_be_wanted[found.keys >> np.uint64(44)]):
                    spellings[found.keys[at] | _TEXT_BITS] = found.data[found.starts[at] : found.ends[at]]
        return [spellings[key].decode(errors="ignore") for key in wanted]

    def _summed(self, values: NDArray[np.float32]) -> Floats:
        return np.add.reduceat(values, self._starts).astype(float) if len(self) else np.zeros(0)


class _Found(NamedTuple):
    """Every run of some number of words in a batch of texts."""

    data: bytes
    starts: Integers
    ends: Integers
    keys: Hashes
    is_phrase: Mask


def _batches(texts: Sequence[bytes]) -> Iterator[range]:
    """Divide the texts into batches that are small enough for their arrays to stay in the processor's cache."""
    first = size = 0
    for number, text in enumerate(texts):
        if size > _BATCH_BYTES:
            yield range(first, number)
            first, size = number, 0
        size += len(text) + 1
    yield range(first, len(texts))


def _distinct_keys(texts: Sequence[bytes], numbers: range) -> Hashes:
    of_each_length = [found.keys[found.is_phrase] for found in _phrases(texts, numbers)]
    keys = np.concatenate([np.zeros(0, np.uint64), *of_each_length])
    keys.sort()
    return keys[_differs(keys)]


def _phrases(texts: Sequence[bytes], numbers: range) -> Iterator[_Found]:
    data = b"".join(texts[number] + b"\n" for number in numbers)
    codes = np.frombuffer(data, np.uint8)
    starts, ends = _words(codes)
    lines = _sections(starts, np.flatnonzero((codes < 32) & (codes != 9)))
    owners = (numbers.start + _sections(starts, np.cumsum([len(texts[n]) + 1 for n in numbers]))).astype(np.uint64)
    # A polynomial hash: that of any stretch is the difference of two running sums, shifted back to the start
    powers, inverses = _powers()
    running = np.zeros(len(codes) + 1, np.uint64)
    np.cumsum(codes * powers[: len(codes)], out=running[1:])
    at_starts, at_ends, shifts = running[starts], running[ends], inverses[starts]
    for words in range(1, min(_MOST_WORDS, len(starts)) + 1):
        first, last = slice(len(starts) - words + 1), slice(words - 1, None)
        keys = (at_ends[last] - at_starts[first]) * shifts[first] & ~_TEXT_BITS | owners[first]
        is_phrase = (lines[first] == lines[last]) & (ends[last] - starts[first] <= _LONGEST_PHRASE)
        yield _Found(data, starts[first], ends[last], keys, is_phrase)


def _sections(starts: Integers, cuts: Integers) -> Integers:
    """For each word, how many of the cuts come before it."""
    lengths = np.diff(np.searchsorted(starts, cuts), prepend=0, append=len(starts))
    return np.repeat(np.arange(len(lengths)), lengths)


def _words(codes: NDArray[np.uint8]) -> tuple[Integers, Integers]:
    """Find where each word starts and ends. A character of an unspaced script, such as Chinese, is a word."""
    is_inked = codes > 32
    is_edge = _differs(is_inked)
    leads = np.flatnonzero(codes >> 4 == 0xE)  # Of the characters of three bytes
    bits = [codes[leads + at].astype(np.int64) & mask for at, mask in enumerate((0xF, 0x3F, 0x3F))]
    unspaced = leads[_is_unspaced()[bits[0] << 12 | bits[1] << 6 | bits[2]]]
    is_edge[unspaced] = is_edge[unspaced + 3] = True
    edges = np.flatnonzero(is_edge)
    starts_a_word = np.flatnonzero(is_inked[edges])
    return edges[starts_a_word], edges[starts_a_word + 1]


def _differs(values: NDArray[np.generic]) -> Mask:
    """For each value, whether it differs from the one before. The first always does."""
    differs = np.ones(len(values), bool)
    differs[1:] = values[1:] != values[:-1]
    return differs


@cache
def _powers() -> tuple[Hashes, Hashes]:
    """The powers of the hash's base and of its inverse, modulo 2 ** 64.

    Those of the base start at the first power, so that even the hash of a single letter is well mixed.
    """
    length = _BATCH_BYTES + LONGEST_TEXT + 8
    factors = _BASE, pow(_BASE, -1, 2**64)
    base, inverse = (np.cumprod(np.full(length + 1, factor, np.uint64), dtype=np.uint64) for factor in factors)
    return base[1:], inverse[:-1]


@cache
def _is_unspaced() -> Mask:
    table = np.zeros(1 << 16, bool)
    for low, high in re.findall("(.)-(.)", f"{UNSPACED}\u3000-\u303f\uff01-\uff65"):
        table[ord(low) : ord(high) + 1] = True
    return table
