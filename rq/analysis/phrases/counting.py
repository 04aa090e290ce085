"""Find phrases in a frame's rollouts, exactly. An episode holds a phrase if any of its rows does."""

from collections.abc import Callable, Sequence
from functools import partial

import numpy as np

from rq.analysis.frame import Frame
from rq.analysis.inference.arrays import Integers, Mask
from rq.analysis.phrases.numbers import Phrase
from rq.query.text.matching import flags_of_each
from rq.query.text.patterns import compile_pattern
from rq.query.text.scan import Chunk, scan
from rq.store.sql import CHUNK_ROWS


def rows_of(frame: Frame, places: Integers) -> tuple[Integers, Integers]:
    """The refs of these rollouts' rows, in order, and for each the place of its rollout."""
    refs, owners = frame.refs[places], places
    turns, lasts = frame.earlier_turns
    if len(turns):
        order = np.argsort(refs)
        is_wanted = np.isin(lasts, refs)
        owners = np.concatenate([owners, places[order[np.searchsorted(refs, lasts[is_wanted], sorter=order)]]])
        refs = np.concatenate([refs, turns[is_wanted]])
    order = np.argsort(refs, kind="stable")
    return refs[order], owners[order]


def rollouts_with(
    frame: Frame, scope: str, phrases: Sequence[Phrase], on_progress: Callable[[float], None] | None = None
) -> list[Mask]:
    """For each phrase, which rollouts hold it."""
    if not phrases:
        return []
    distinct, places, copies = np.unique(frame.refs, return_index=True, return_inverse=True)  # Two sides may overlap
    refs, owners = rows_of(frame, places)
    patterns = tuple(compile_pattern(own.regex or own.name, bool(own.regex), False) for own in phrases)
    starts = range(0, len(refs), CHUNK_ROWS)
    of_chunks = (refs[start : start + CHUNK_ROWS].tolist() for start in starts)
    chunks = (Chunk(some, partial(flags_of_each, patterns, some)) for some in of_chunks)
    found = np.zeros((len(phrases), len(frame)), bool)
    for start, flags in zip(starts, scan(frame.db, scope, chunks, len(refs)), strict=True):
        rows, numbers = np.nonzero(np.frombuffer(flags, bool).reshape(-1, len(phrases)))
        found[numbers, owners[start + rows]] = True
        if on_progress:
            on_progress(start / len(refs))
    return list(found) if len(distinct) == len(frame) else [own[places[copies]] for own in found]
