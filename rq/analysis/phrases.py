"""The text work of `diff`: list the phrases in a sample, and find given phrases in everything."""

import re
from collections import Counter
from collections.abc import Sequence

from rq.query.patterns import Pattern, hyperscan_database
from rq.query.scan import Chunk, Texts
from rq.query.search_syntax import UNSPACED

LONGEST_TEXT = 24_000  # Of a longer one, both ends are read when choosing candidates
_LONGEST_PHRASE = 80
_GLUE = "\x01"  # Starts a word that has no space before it
_UNSPACED_RUN = re.compile(f"[{UNSPACED}\u3000-\u303f\uff01-\uff65]+")


def _words(text: str) -> list[str]:
    """Joined by spaces, and with the glue taken out, these give the text back. A Chinese character is a word."""
    if not text.isascii():
        text = _UNSPACED_RUN.sub(lambda run: f" {_GLUE}".join(["", *run[0], ""]), text.replace(_GLUE, "\n"))
        text = text.replace(f" {_GLUE} ", " ").replace(f"  {_GLUE}", " ").replace(f" {_GLUE}\n", "\n")
    return text.replace("\n", " \n ").split(" ")


def count_phrases(texts: Texts, chunk: Chunk, _: None) -> dict[str, int]:
    """In how many of the texts each phrase of 1 to 4 words occurs, if in at least `chunk.detail`."""
    counts: Counter[tuple[str, ...]] = Counter()
    for _ref, data in texts:
        if data and len(data) > LONGEST_TEXT:
            data = data[: LONGEST_TEXT // 2].rpartition(b" ")[0] + b"\n" + data[-LONGEST_TEXT // 2 :]
        words = _words((data or b"").decode(errors="ignore"))
        second, third, fourth = words[1:], words[2:], words[3:]
        counts.update(
            {
                *zip(words),
                *zip(words, second, strict=False),
                *zip(words, second, third, strict=False),
                *zip(words, second, third, fourth, strict=False),
            }
        )
    phrases: dict[str, int] = {}
    for gram, count in counts.items():
        if count >= chunk.detail and "\n" not in gram and "" not in gram:
            phrase = " ".join(gram).replace(f" {_GLUE}", "").lstrip(_GLUE).strip()
            if 0 < len(phrase) <= _LONGEST_PHRASE:
                phrases[phrase] = max(count, phrases.get(phrase, 0))
    return phrases


def find_phrases(texts: Texts, _: Chunk, patterns: Sequence[Pattern]) -> list[list[int]]:
    """For each pattern, the refs of the texts that hold it."""
    import hyperscan

    holders: list[list[int]] = [[] for _ in patterns]
    database = hyperscan_database(*patterns)
    if database is None:
        rows = list(texts)
        return [[ref for ref, text in rows if text and (pattern.literal or b"") in text] for pattern in patterns]
    scratch = hyperscan.Scratch(database)

    def on_match(index: int, start: int, end: int, flags: int, ref: int) -> None:
        holders[index].append(ref)

    for ref, text in texts:
        if text:
            database.scan(text, on_match, 0, ref, scratch)
    return holders
