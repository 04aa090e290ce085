"""The phrases that rose or fell most between two ranges of steps.

A sample chooses the candidates. Their rates are then counted on every rollout, as exact text, so that
`rq trend PHRASE` gives the same numbers.
"""

import math
import random
from collections import Counter
from collections.abc import Iterator
from functools import partial
from heapq import nlargest
from itertools import chain
from typing import NamedTuple

from rq.analysis.arranging import arranged
from rq.analysis.overlaps import Candidate, merge_overlapping
from rq.analysis.phrases import LONGEST_TEXT, count_phrases
from rq.core.errors import QueryError
from rq.core.report import Kind, Report
from rq.query.filters.ranges import parse_steps
from rq.query.ordering import Order
from rq.query.selection import Selection
from rq.query.text.matching import holders_of_each
from rq.query.text.patterns import compile_pattern
from rq.query.text.scan import Chunk, scan
from rq.store.entries import id_of, total_chars
from rq.store.episodes import episodes_of
from rq.store.sql import chunked

_KINDS = {"phrase": Kind.TEXT, "rate_a": Kind.SHARE, "rate_b": Kind.SHARE, "z": Kind.SIGNED, "example_id": Kind.ID}
_USUAL_PROMPT_CHARS = 2000
_SAMPLE_ROWS, _SAMPLE_CHARS = 2500, 9 << 20  # Per side
_CHUNK_CHARS = 1 << 20
_CANDIDATES, _SHOWN = 1500, 50


class DiffRequest(NamedTuple):
    steps_a: str
    steps_b: str


class _Side(NamedTuple):
    refs: list[int]
    episodes: dict[int, int]  # For the rows that are turns of one
    sample: list[int]
    sample_chars: int

    @property
    def rollouts(self) -> int:
        return len(self.refs) - len(self.episodes) + len(set(self.episodes.values()))


def log_odds_z(hits_a: int, total_a: int, hits_b: int, total_b: int) -> float:
    """Monroe, Colaresi and Quinn (2008), with a prior that is a tenth of the data, at most 1,000 rollouts."""
    weight = min(1000.0, max(1.0, (total_a + total_b) / 10))
    with_it = weight * (hits_a + hits_b) / (total_a + total_b)
    cells = (
        hits_b + with_it,
        total_b - hits_b + weight - with_it,
        hits_a + with_it,
        total_a - hits_a + weight - with_it,
    )
    if min(cells) <= 0:
        return 0.0
    return math.log(cells[0] * cells[3] / (cells[1] * cells[2])) / math.sqrt(sum(1 / cell for cell in cells))


def _surprise(hits_a: int, total_a: int, hits_b: int, total_b: int) -> float:
    """The G statistic. In a small sample it notices a rare phrase that one side lacks, where z does not."""

    def fit(hits: int, total: int) -> float:
        return sum(count * math.log(count / total) for count in (hits, total - hits) if count > 0)

    return fit(hits_a, total_a) + fit(hits_b, total_b) - fit(hits_a + hits_b, total_a + total_b)


def diff(selection: Selection, request: DiffRequest, order: Order) -> Report:
    a, b = (_side(selection, steps) for steps in request)
    report = Report(_KINDS)
    phrases = _distinct(selection, a, b, _candidates(selection, a, b))
    (hits_a, first_a), (hits_b, first_b) = (_count_exactly(selection, side, phrases) for side in (a, b))
    total_a, total_b = a.rollouts, b.rollouts
    for index, phrase in enumerate(phrases):
        rate_a, rate_b = hits_a[index] / total_a, hits_b[index] / total_b
        if rate_a != rate_b:
            example = id_of(selection.db, first_b[index] if rate_b > rate_a else first_a[index])
            z = log_odds_z(hits_a[index], total_a, hits_b[index], total_b)
            report.append(report.row(phrase, rate_a, rate_b, z, example))
    report.sort(key=lambda row: -abs(row["z"]))
    if not report:
        report.note("No phrase is more common on one side than on the other.")
    elif abs(report[0]["z"]) < 4:
        report.note("Among so many phrases, a z below 4 is often chance.")
    if len({step.series for step in selection.steps}) > 1:
        report.note("Several runs or splits are pooled; --run and --split choose one.")
    return arranged(report, order)


def _side(selection: Selection, steps: str) -> _Side:
    chosen = selection.filter
    side = selection.refiltered(chosen._replace(steps=(*chosen.steps, parse_steps(steps))))
    refs = list(chain.from_iterable(side.every_row.unordered()))
    if not refs:
        raise QueryError(f"there are no rollouts in steps {steps}. 'rq steps' lists the steps")
    sample = random.Random(0).sample(refs, min(len(refs), _SAMPLE_ROWS))
    chars = total_chars(side.db, sample, LONGEST_TEXT)
    if chosen.scope in ("input", "any"):
        chars += _USUAL_PROMPT_CHARS * len(sample)
    kept = min(len(sample), len(sample) * _SAMPLE_CHARS // (chars + 1) + 1)
    return _Side(refs, episodes_of(side.db, refs), sample[:kept], chars * kept // len(sample))


def _candidates(selection: Selection, a: _Side, b: _Side) -> dict[str, int]:
    """Phrases, each with about how many sampled rollouts have it as whole words."""
    chunks = []
    for side in (a, b):
        count = side.sample_chars // _CHUNK_CHARS + 1
        # Dropping what a chunk has only once keeps memory small; a handful of texts needs no such help
        least = 2 if len(side.sample) > 50 else 1
        chunks.append(
            [Chunk(sorted(side.sample[start::count]), partial(count_phrases, least)) for start in range(count)]
        )
    is_heavy = a.sample_chars + b.sample_chars > _CHUNK_CHARS
    in_a: Counter[str] = Counter()
    in_b: Counter[str] = Counter()
    for number, found in enumerate(scan(selection.db, selection.filter.scope, chain(*chunks), None if is_heavy else 0)):
        (in_a if number < len(chunks[0]) else in_b).update(found)
    # In a large sample most phrases are too rare to rank
    least = min(len(a.sample), len(b.sample)) // 400
    frequent = {phrase for counts in (in_a, in_b) for phrase, count in counts.items() if count >= least}
    surprises: dict[tuple[int, int], float] = {}

    def rank(phrase: str) -> tuple[float, int, str]:
        hits = (in_a.get(phrase, 0), in_b.get(phrase, 0))
        if hits not in surprises:
            surprises[hits] = _surprise(hits[0], len(a.sample), hits[1], len(b.sample))
        return surprises[hits], len(phrase), phrase

    return {phrase: in_a[phrase] + in_b[phrase] for phrase in nlargest(_CANDIDATES, frequent, rank)}


def _holders(selection: Selection, refs: list[int], phrases: list[str]) -> Iterator[list[list[int]]]:
    patterns = tuple(compile_pattern(phrase, False, False) for phrase in phrases)
    if patterns:
        chunks = (Chunk(some, partial(holders_of_each, patterns)) for some in chunked(refs))
        yield from scan(selection.db, selection.filter.scope, chunks, len(refs))


def _distinct(selection: Selection, a: _Side, b: _Side, as_words: dict[str, int]) -> list[str]:
    """The strongest phrase of each set that overlap and mostly occur in the same rollouts."""
    phrases = list(as_words)
    held = [0] * len(phrases)  # A bit per sampled rollout
    for side, shift in ((a, 0), (b, len(a.sample))):
        bits = {ref: 1 << number for number, ref in enumerate(side.sample, shift)}
        for holders in _holders(selection, sorted(side.sample), phrases):
            for index, refs in enumerate(holders):
                held[index] |= sum(map(bits.__getitem__, refs))
    ranked = []
    for phrase, rollouts in zip(phrases, held, strict=True):
        if len(phrase) <= 3 and phrase.isascii() and phrase.isalnum() and rollouts.bit_count() > 1.2 * as_words[phrase]:
            continue  # Counted as exact text, it would mostly be part of other words
        hits_b = (rollouts >> len(a.sample)).bit_count()
        hits_a = rollouts.bit_count() - hits_b
        rose = hits_b * len(a.sample) > hits_a * len(b.sample)
        ranked.append(Candidate(_surprise(hits_a, len(a.sample), hits_b, len(b.sample)), phrase, rose, rollouts))
    return merge_overlapping(ranked, _SHOWN)


def _count_exactly(selection: Selection, side: _Side, phrases: list[str]) -> tuple[list[int], list[int]]:
    """For each phrase, how many rollouts hold it and the first entry that does."""
    leads = side.episodes
    counts, firsts = [0] * len(phrases), [0] * len(phrases)
    episodes: list[set[int]] = [set() for _ in phrases]
    for holders in _holders(selection, side.refs, phrases):
        for index, refs in enumerate(holders):
            in_episodes = [leads[ref] for ref in refs if ref in leads] if leads else []
            episodes[index].update(in_episodes)
            counts[index] += len(refs) - len(in_episodes)
            firsts[index] = firsts[index] or (refs[0] if refs else 0)
    return [count + len(found) for count, found in zip(counts, episodes, strict=True)], firsts
