"""List the phrases in a sample of texts."""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import chain, compress

from rq.query.text.search_syntax import UNSPACED
from rq.store.texts import Texts

LONGEST_TEXT = 24_000  # Of a longer one, both ends are read when choosing candidates
_MOST_WORDS, _LONGEST_PHRASE = 4, 80
_GLUE = "\x01"  # Starts a word that has no space before it
_UNSPACED_RUN = re.compile(f"[{UNSPACED}\u3000-\u303f\uff01-\uff65]+")


def _words(text: str) -> list[str]:
    """Joined by spaces and unglued, these give the text's distinct lines back. A Chinese character is a word."""
    if not text.isascii():
        text = _UNSPACED_RUN.sub(lambda run: f" {_GLUE}".join(["", *run[0], ""]), text.replace(_GLUE, "\n"))
        text = text.replace(f" {_GLUE} ", " ").replace(f"  {_GLUE}", " ").replace(f" {_GLUE}\n", "\n")
    lines = filter(None, dict.fromkeys(text.split("\n")))
    return [*" \n ".join(lines).split(" "), "\n"]


def count_phrases(least: int, texts: Texts) -> dict[str, int]:
    """In how many of the texts each phrase of 1 to 4 words occurs, if in at least `least`."""
    documents = [_words(_shortened(data).decode(errors="ignore")) for _ref, data in texts if data]
    starts: list[Sequence[int]] = [range(len(words)) for words in documents]
    grams = documents
    phrases: dict[str, int] = {}
    for length in range(1, _MOST_WORDS + 1):
        counts = Counter(chain.from_iterable(map(set, grams)))
        frequent = {gram for gram, count in counts.items() if count >= least and gram[-1:] not in ("", " ", "\n")}
        for gram in frequent:
            phrase = gram.replace(f" {_GLUE}", "").lstrip(_GLUE).strip()
            if 0 < len(phrase) <= _LONGEST_PHRASE:
                phrases[phrase] = max(counts[gram], phrases.get(phrase, 0))
        if length < _MOST_WORDS:  # A phrase is frequent only if its start is, so only those are extended
            kept = [list(map(frequent.__contains__, own)) for own in grams]
            starts = [list(compress(own, is_kept)) for own, is_kept in zip(starts, kept, strict=True)]
            grams = [
                [f"{gram} {words[at + length]}" for gram, at in zip(compress(own, is_kept), places, strict=True)]
                for words, own, is_kept, places in zip(documents, grams, kept, starts, strict=True)
            ]
    return phrases


def _shortened(text: bytes) -> bytes:
    half = LONGEST_TEXT // 2
    return text if len(text) <= LONGEST_TEXT else text[:half].rpartition(b" ")[0] + b"\n" + text[-half:]
