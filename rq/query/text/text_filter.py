"""--contains, --regex and their negations: narrow by the word index where that is safe, and scan each prompt once."""

from collections.abc import Generator, Iterable

from rq.query.filters.filter import Filter
from rq.query.text.narrowing import required_words
from rq.query.text.patterns import compile_pattern
from rq.query.text.scan import Chunk, keep_passing, scan, testing
from rq.store.connection import IN_LIST, Connection, as_list
from rq.store.record import chunked, literal, temporary_refs
from rq.store.words import OUTPUT_WORDS

NARROW_FROM_ROWS = 5_000  # Fewer are scanned faster than a common word is looked up


class TextFilter:
    def __init__(self, db: Connection, chosen: Filter) -> None:
        self._db, self._scope = db, chosen.scope
        self._tests = [(compile_pattern(t.text, t.is_regex, chosen.ignore_case), t.is_wanted) for t in chosen.texts]
        self._found_in_prompts: list[set[int]] = []
        self.scans_outputs = chosen.scope != "input"

    def conditions(self, among: str) -> list[str]:
        """What SQL can settle before the scan of outputs, for the entries `e` where `among` holds."""
        if self._scope == "output":
            return self._narrowing(among)
        if self._scope == "model":  # Cutting out the environment's text can make words that the index never saw
            return []
        prompts = sorted(self._db.column(f"SELECT DISTINCT e.prompt FROM entries AS e WHERE {among}"))
        if self._scope == "any":
            tests = [(pattern, True) for pattern, _ in self._tests]
            self._found_in_prompts = [set(keep_passing(self._db, [test], "input", prompts)) for test in tests]
            return []
        table, passed = temporary_refs(self._db), keep_passing(self._db, self._tests, "input", prompts)
        self._db.execute(f"INSERT INTO {table} (ref) SELECT value FROM json_each(?)", [as_list(passed)])
        return [f"e.prompt IN (SELECT ref FROM {table})"]

    def _narrowing(self, among: str) -> list[str]:
        words = " ".join(filter(None, (required_words(pattern) for pattern, is_wanted in self._tests if is_wanted)))
        beyond = f"SELECT 1 FROM entries AS e WHERE {among} LIMIT 1 OFFSET {NARROW_FROM_ROWS}"
        if not (words and self._db.value(beyond)):
            return []
        indexed = f"SELECT rowid FROM output_words WHERE output_words MATCH {literal(words)}"
        unindexed = f"SELECT ref FROM entries WHERE ref > {OUTPUT_WORDS.indexed_through(self._db)}"
        return [f"e.ref IN ({indexed} UNION ALL {unindexed})"]

    def passing(self, refs: Iterable[int], count: int) -> Generator[list[int], None, None]:
        work = testing(self._tests, "model" if self._scope == "model" else "output")
        return scan(self._db, work, map(self._chunk, chunked(refs)), count)

    def _chunk(self, refs: list[int]) -> Chunk:
        if not any(self._found_in_prompts):
            return Chunk(refs)
        prompts = self._db.execute(f"SELECT ref, prompt FROM entries WHERE ref {IN_LIST}", [as_list(refs)]).fetchall()
        return Chunk(refs, [{ref for ref, prompt in prompts if prompt in found} for found in self._found_in_prompts])
