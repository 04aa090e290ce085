"""Short stretches of a rollout's text, for the findings where text is the point."""

import numpy as np

from rq.analysis.diagnosis.finding import Excerpt
from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.phrases.counting import rows_of
from rq.analysis.phrases.numbers import Phrase
from rq.store.entries import id_of
from rq.store.texts import read_masked_texts

_AROUND = 70  # Characters


def around(run: RunData, place: int, phrase: Phrase, scope: str) -> tuple[str, Excerpt | None]:
    """The id of the rollout's first row that has the phrase, and what stands around it there, unless it is masked."""
    refs, _ = rows_of(run.frame, np.array([place]))
    for ref, data in read_masked_texts(run.db, scope, refs.tolist()):
        if found := phrase.in_python.search(text := (data or b"").decode()):
            excerpt = Excerpt(_end(text[: found.start()], _AROUND), found[0], _start(text[found.end() :]))
            return id_of(run.db, ref), excerpt
    return run.frame.id_at(place), None


def ending_of(run: RunData, place: int) -> Excerpt | None:
    [(_, text)] = read_masked_texts(run.db, "output", [int(run.frame.refs[place])])
    return Excerpt(_end(text.decode(), 2 * _AROUND), "", "") if text else None


def _end(text: str, length: int) -> str:
    return text if len(text) <= length else f"…{text[-length:]}"


def _start(text: str) -> str:
    return text if len(text) <= _AROUND else f"{text[:_AROUND]}…"
