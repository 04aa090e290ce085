"""The Python API. The commands sit on it, so both check, answer and explain alike."""

import os
from collections.abc import Iterable, Iterator, Mapping
from typing import Unpack, overload

from rq.api.analyses import Analyses
from rq.api.base import AnalysisKeywords, Keywords, Names, PathLike, parsed
from rq.core.errors import IngestError, QueryError
from rq.core.paths import absolute, database_path
from rq.core.report import Report, Row
from rq.core.values import comma_separated
from rq.query.filters.filter import Filter
from rq.query.filters.keywords import FilterKeywords, parse_filter
from rq.query.ordering import Order
from rq.store.record import Rollout
from rq.workers import Workers

__all__ = ["AnalysisKeywords", "Database", "Keywords", "Rollout", "connect"]


def connect(path: PathLike | None = None, *, jobs: int | None = None, ray: str | None = None) -> "Database":
    """The database at `path`, else $RQ_DB, else ./rq.db. Only `ingest` creates it: as a folder, if a slash ends it."""
    return Database(absolute(database_path(path)), _workers=Workers.chosen(jobs, ray))


class Database(Analyses):
    """Holds nothing open between calls, so it needs no closing and any thread may use it.

    Every method that reads rollouts takes the commands' filters as keywords. Those that return several also take
    sort, limit, sample and seed.
    """

    def __repr__(self) -> str:
        return f"rq.connect({self.path!r})"

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def ingest(
        self,
        paths: PathLike | Iterable[PathLike] | None = None,
        *,
        run: str | None = None,
        split: str | None = None,
        map: Mapping[str, str] | Iterable[str] | None = None,
        reader: str | None = None,
        tokenizer: PathLike | None = None,
        max_record_size: int | str | None = None,
        records: str | None = None,
        group_size: int | None = None,
        step: int | None = None,
        no_index: bool = False,
    ) -> Row:
        """Load files and folders, or look again at those given before. Rejected records are counted, not raised."""
        from rq.ingest import commands
        from rq.ingest.options import parse_options
        from rq.ingest.summary import Observer

        listed = [paths] if isinstance(paths, str | os.PathLike) else paths
        names = None if listed is None else [os.path.expanduser(path) for path in listed]
        options = parse_options(run, split, map, reader, tokenizer, max_record_size, records, group_size, step)
        summary = commands.ingest(self.path, self._runner.workers, names, options, not no_index, Observer())
        if summary.errors:
            raise IngestError("\n".join(summary.errors))
        return summary.as_row()

    def forget(self, run: str) -> int:
        """Remove a run, and return how many rows it had."""
        from rq.ingest import commands

        with self._runner.passing(Filter(runs=(run,))) as rows:
            runs = sorted({step.run for step in rows.steps})
        return commands.forget(self.path, self._runner.workers, runs, self._runner.notify)

    @overload
    def find(
        self, text: str | None = None, *, fields: None = None, **keywords: Unpack[Keywords]
    ) -> Iterator[Rollout]: ...

    @overload
    def find(self, text: str | None = None, *, fields: Names, **keywords: Unpack[Keywords]) -> Iterator[Row]: ...

    def find(
        self, text: str | None = None, *, fields: Names | None = None, **keywords: Unpack[Keywords]
    ) -> Iterator[Rollout] | Iterator[Row]:
        """Rollouts in order, or flat rows of `fields`, loaded as they are asked for. A wrong filter raises at once."""
        if fields is None:
            return self._rollouts(*parsed(keywords, text), ranked=False)
        return self._rows(*parsed(keywords, text), comma_separated(fields), ranked=False)

    def search(self, query: str, **keywords: Unpack[Keywords]) -> Iterator[Rollout]:
        """Full-text search by words, best match first."""
        return self._rollouts(*parsed(keywords, query=query), ranked=True)

    def count(self, text: str | None = None, **filters: Unpack[FilterKeywords]) -> int:
        """How many rollouts `find` would yield."""
        with self._runner.passing(parse_filter(filters, text)) as rows:
            return rows.count()

    def get(self, id: str) -> Rollout:
        """One rollout, by its id or request id, or a unique prefix of either."""
        from rq.query.id_lookup import resolve

        with self._runner.connected() as db:
            target, chosen = resolve(db, id, Filter())
        if target.kind in ("group", "prompt"):
            raise QueryError(f"{id} is a {target.kind}. Use find({target.kind}={id!r})")
        found = list(self._rollouts(chosen, Order(limit=2), ranked=False))
        if len(found) != 1:
            raise QueryError(f"several rollouts have the request id {id}. Use find(reqid={id!r})")
        return found[0]

    def label(
        self,
        name: str | None = None,
        value: object = None,
        *,
        note: str | None = None,
        remove: bool = False,
        from_: PathLike | None = None,
        on: str | None = None,
        with_: str | None = None,
        judge: str | None = None,
        model: str | None = None,
        base_url: str | None = None,
        again: bool = False,
        timeout: float | None = None,
        **keywords: Unpack[Keywords],
    ) -> Report:
        """Give rollouts a value, or what a function makes of each. Alone, it lists the labels. It never asks first."""
        from rq.labels.commands import label
        from rq.labels.request import LabelJob, LabelRequest

        path = None if from_ is None else os.path.expanduser(from_)
        request = LabelRequest(name, value, note, remove, path, on, with_, judge, model, base_url, again, timeout)
        return label(LabelJob(self._runner, *parsed(keywords), self._confirm, self._progress), request)

    def export(
        self,
        kind: str,
        *,
        fields: Names = (),
        messages: bool = False,
        correct: str | None = None,
        per_prompt: int | None = None,
        margin: float | None = None,
        solve_rate: str | float | None = None,
        **keywords: Unpack[AnalysisKeywords],
    ) -> Report:
        """A data set for the next run: sft, pairs or prompts."""
        from rq.analysis.export import ExportRequest

        rates = None if solve_rate is None else str(solve_rate)
        request = ExportRequest(kind, comma_separated(fields), messages, correct, per_prompt, margin, rates)
        with self._data_set(request, keywords) as data_set:
            return data_set.as_report()

    def sql(self, query: str, /, **parameters: object) -> list[Row]:
        """Read-only SQL, or a named query."""
        from rq.query.raw_sql import run_sql

        with self._runner.connected() as db:
            _, rows = run_sql(db, query, parameters)
            return list(rows)
