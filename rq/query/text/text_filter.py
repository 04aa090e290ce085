"""--contains, --regex and their negations: narrow by the word index where that is safe, and scan each prompt once."""

from collections.abc import Generator, Iterable
from functools import partial

from rq.query.filters.filter import SCOPES_OF_PARTS, Filter
from rq.query.text import globbing
from rq.query.text.patterns import compile_pattern
from rq.query.text.required_words import required_words, stays_within_a_line
from rq.query.text.scan import Chunk, passing, refs_that_pass, risky_patterns, scan
from rq.store.connection import Connection
from rq.store.conversations import WITH_ESCAPES
from rq.store.entries import prompts_of
from rq.store.sql import as_list, chunked, in_table
from rq.store.texts import MODEL_WITHIN_LINES, PROMPTS

NARROW_FROM_ROWS = 5_000  # Fewer are scanned faster than a common word is looked up


class TextFilter:
    def __init__(self, db: Connection, chosen: Filter) -> None:
        self._db, self._scope = db, chosen.scope
        self._tests = [(compile_pattern(t.text, t.is_regex, chosen.ignore_case), t.is_wanted) for t in chosen.texts]
        self._found_in_prompts: list[set[int]] = []
        self.narrowed_to: str | None = None  # The table of the word index's candidates
        self.scans_outputs = chosen.scope != "input"

    def conditions(self, among: str, steps: list[int] | None) -> list[str]:
        """The conditions that SQL can settle before outputs are scanned, for the entries `e` where `among` holds."""
        if self._scope == "output" or self._scope in SCOPES_OF_PARTS:
            return self._narrowing(among, steps) if self._index_has_the_words else []
        db = self._db
        prompts = sorted(db.column(f"SELECT DISTINCT e.prompt FROM entries AS e WHERE {among}"))
        if self._scope == "any":
            tests = [(pattern, True) for pattern, _ in self._tests]
            self._found_in_prompts = [set(refs_that_pass(db, [test], PROMPTS, prompts)) for test in tests]
            return []
        passed = as_list(refs_that_pass(db, self._tests, PROMPTS, prompts))
        return [f"e.prompt {in_table(db.temporary_refs('SELECT value FROM json_each(?)', [passed]))}"]

    @property
    def _stays_within_lines(self) -> bool:
        return all(stays_within_a_line(pattern) for pattern, _ in self._tests)

    @property
    def _index_has_the_words(self) -> bool:
        """Whether the words of every match are words of the whole output, unless the row has escapes.

        Cutting an output into parts can make new words, but only at line ends. Decoding a call can make any.
        """
        return self._scope == "output" or (self._scope != "calls" and self._stays_within_lines)

    def _narrowing(self, among: str, steps: list[int] | None) -> list[str]:
        words = " ".join(filter(None, (required_words(pattern) for pattern, is_wanted in self._tests if is_wanted)))
        beyond = f"SELECT 1 FROM entries AS e WHERE {among} LIMIT 1 OFFSET {NARROW_FROM_ROWS}"
        if not (words and self._db.value(beyond)):
            return []
        index = self._db.outputs.word_index
        unknown = f"{index.unindexed()} UNION ALL {WITH_ESCAPES}" if self._scope == "model" else index.unindexed()
        candidates = self.narrowed_to = self._db.temporary_refs(unknown)
        index.search(words, False, candidates, steps)
        return [f"e.ref {in_table(candidates)}"]

    def passing(self, refs: Iterable[int], count: int) -> Generator[list[int], None, None]:
        scope = "output" if self._scope == "any" else self._scope
        if self._scope == "output" and globbing.suits(self._db, self._tests):
            return globbing.passing(self._db, self._tests, chunked(refs))
        if scope == "model" and self._stays_within_lines:
            scope = MODEL_WITHIN_LINES
        return scan(self._db, scope, map(self._chunk, chunked(refs)), count, risky_patterns(self._tests))

    def _chunk(self, refs: list[int]) -> Chunk[list[int]]:
        found_in_input = []
        if any(self._found_in_prompts):
            prompts = prompts_of(self._db, refs)
            found_in_input = [{ref for ref in prompts if prompts[ref] in found} for found in self._found_in_prompts]
        return Chunk(refs, partial(passing, self._scope, refs, self._tests, found_in_input))
