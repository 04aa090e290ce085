"""Short stretches of a rollout's text, for the findings where text is the point."""

import numpy as np

from rq.analysis.diagnosis.finding import Excerpt
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.phrases.counting import rows_of
from rq.store.entries import id_of
from rq.store.texts import read_masked_texts

_AROUND = 70  # Characters


def around(run: RunData, place: int, phrase: str) -> tuple[str, Excerpt | None]:
    """The id of the rollout's first row that has the phrase, and what stands around it there, unless it is masked."""
    refs, _ = rows_of(run.frame, np.array([place]))
    for ref, text in read_masked_texts(run.db, run.selection.filter.scope, refs.tolist()):
        if text and phrase.encode() in text:
            before, _, after = text.decode().partition(phrase)
            return id_of(run.db, ref), Excerpt(_end(before, _AROUND), phrase, _start(after))
    return run.frame.id_at(place), None


def ending_of(run: RunData, place: int) -> Excerpt | None:
    [(_, text)] = read_masked_texts(run.db, "output", [int(run.frame.refs[place])])
    return Excerpt(_end(text.decode(), 2 * _AROUND), "", "") if text else None


def _end(text: str, length: int) -> str:
    return text if len(text) <= length else f"…{text[-length:]}"


def _start(text: str) -> str:
    return text if len(text) <= _AROUND else f"{text[:_AROUND]}…"
