"""Answer a word search: from the index, from a temporary index of what it lacks, and by scanning for exact terms."""

from functools import cached_property
from typing import TYPE_CHECKING

from rq.query.filters.filter import SCOPES_OF_PARTS
from rq.query.text.search_syntax import Node, Term, as_fts, parse_search
from rq.store.texts import PROMPTS
from rq.store.word_index import WordIndex, search_index, temporary_index

if TYPE_CHECKING:
    from rq.query.filtered_rows import FilteredRows

_SLOW_FROM_ROWS = 20_000
Hits = dict[int, float]  # Lower is better, as with FTS5's rank


def search_hits(rows: "FilteredRows", query: str, among: str, ranked: bool) -> str:
    """A temporary table of the entries that match. `among` is a condition on `e` that the caller will apply too."""
    db, scope = rows.db, rows.filter.scope
    tree, table = parse_search(query), db.temporary_refs()
    for part in ("output", "input") if scope == "any" else (scope,):
        found = db.temporary_refs() if part == "input" else table
        _Corpus(rows, part, among, ranked).collect(tree, found)
        if part == "input":
            db.execute(
                f"INSERT INTO {table} SELECT e.ref, p.rank"
                f" FROM {found} AS p CROSS JOIN entries AS e ON e.prompt = p.ref"
                " WHERE true ON CONFLICT (ref) DO UPDATE SET rank = min(rank, excluded.rank)"
            )
    return table


class _Corpus:
    """The texts that one scope searches: outputs, some parts of them, or prompts."""

    def __init__(self, rows: "FilteredRows", scope: str, among: str, ranked: bool) -> None:
        self._rows, self._db, self._ranked = rows, rows.db, ranked
        self._scope = PROMPTS if scope == "input" else scope
        self._index = WordIndex.of_prompts(rows.db) if scope == "input" else rows.db.outputs.word_index
        self._ref = "e.prompt" if scope == "input" else "e.ref"
        self._members = f"SELECT DISTINCT {self._ref} FROM entries AS e WHERE {among}"

    def collect(self, tree: Node | Term, table: str) -> None:
        if not (words := as_fts(tree)):
            self._db.executemany(f"INSERT INTO {table} VALUES (?, ?)", sorted(self._evaluate(tree, None).items()))
            return
        if self._scope not in SCOPES_OF_PARTS:
            self._index.search(words, self._ranked, table, self._rows.only_steps)
        if self._temporary_index:
            search_index(self._db, self._temporary_index, words, self._ranked, table)

    @cached_property
    def _everything(self) -> list[int]:
        return sorted(self._db.column(self._members))

    @cached_property
    def _temporary_index(self) -> str | None:
        """Index whatever the stored word index doesn't hold in the form that is searched. None if there is nothing."""
        db, index = self._db, self._index
        if self._scope in SCOPES_OF_PARTS:
            refs, cause = self._everything, f"--in {self._scope} has no word index, and a regex is faster"
        elif db.value(index.unindexed()):
            refs = db.column(f"{self._members} AND {self._ref} > {index.indexed_through()}")
            cause = "the word index is behind, and 'rq ingest' completes it"
        else:
            return None
        if len(refs) > _SLOW_FROM_ROWS:
            db.observer.notify(f"Indexing {len(refs):,} texts for this search, which is slow: {cause}")
        return temporary_index(db, self._scope, refs)

    def _evaluate(self, node: Node | Term, within: Hits | None) -> Hits:
        """Find the matches of a query, with their ranks. Those that are not in `within` may be left out."""
        if as_fts(node):
            self.collect(node, table := self._db.temporary_refs())
            return dict(self._db.execute(f"SELECT ref, rank FROM {table}"))
        if isinstance(node, Term):
            from rq.query.text.patterns import compile_pattern
            from rq.query.text.scan import refs_that_pass

            pattern = compile_pattern(node.text, False, node.text.lower() != node.text.upper())
            refs = self._everything if within is None else sorted(within)
            return dict.fromkeys(refs_that_pass(self._db, [(pattern, True)], self._scope, refs), 0.0)
        if node.operator == "NOT":
            unwanted = self._evaluate(node.operands[0], within)
            return {ref: 0.0 for ref in (self._everything if within is None else within) if ref not in unwanted}
        hits: Hits = {}
        if node.operator == "OR":
            for operand in node.operands:
                for ref, rank in self._evaluate(operand, within).items():
                    hits[ref] = hits.get(ref, 0.0) + rank
            return hits
        first, *others = sorted(node.operands, key=lambda operand: as_fts(operand) is None)  # Scan last, and less
        hits = self._evaluate(first, within)
        for operand in others:
            hits = {ref: hits[ref] + rank for ref, rank in self._evaluate(operand, hits).items() if ref in hits}
        return hits
