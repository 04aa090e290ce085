"""The Python API. It and the commands are thin layers over the same `Reader`, analyses and ingest."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any, Unpack, cast

from rq.analysis.arranging import arranged
from rq.core.errors import IngestError, QueryError
from rq.core.report import RECORD_KEYS, Report, Rollout, Row
from rq.core.values import comma_separated
from rq.query.filters.filter import Filter, Filters, parse_filter
from rq.query.ordering import Order
from rq.query.runner import Reader
from rq.query.selection import Selection

PathLike = str | os.PathLike[str]


class Options(Filters, total=False):
    sort: str | None
    limit: int | None
    sample: int | None
    seed: int | None


def _parsed(options: Options, text: str | None = None, query: str | None = None) -> tuple[Filter, Order]:
    given: dict[str, Any] = dict(options)
    order = Order._make(given.pop(name, None) for name in Order._fields)
    return parse_filter(cast("Filters", given), text, query), order


def connect(path: PathLike | None = None) -> "Database":
    """The database at `path`, else $RQ_DB, else ./rq.db. Only `ingest` creates it."""
    return Database(os.path.abspath(os.path.expanduser(path or os.environ.get("RQ_DB") or "rq.db")))


class Database:
    """Holds nothing open between calls, so it needs no closing and any thread may use it.

    Every method that reads rollouts takes the filters as keywords: run, split, step, score, reqid, group, prompt,
    contains, without, regex, not_regex, search, in_, ignore_case and where. Those that return several also take
    sort, limit, sample and seed.
    """

    def __init__(self, path: str) -> None:
        self.path = path
        self._reader = Reader(path)

    def __repr__(self) -> str:
        return f"rq.connect({self.path!r})"

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def ingest(
        self,
        paths: PathLike | Iterable[PathLike],
        *,
        run: str | None = None,
        split: str | None = None,
        map: Mapping[str, str] | Iterable[str] | None = None,
        reader: str | None = None,
        tokenizer: PathLike | None = None,
        max_record_size: int | str | None = None,
        no_index: bool = False,
    ) -> Row:
        """Load files and folders, and return the summary. Rejected records are counted in it, not raised."""
        from rq.ingest import commands
        from rq.ingest.options import parse_options
        from rq.ingest.summary import Observer

        names = [os.path.expanduser(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
        options = parse_options(run, split, map, reader, tokenizer, max_record_size)
        summary = commands.ingest(self.path, names, options, not no_index, Observer())
        if summary.errors:
            raise IngestError("\n".join(summary.errors))
        return summary.as_row()

    def forget(self, run: str) -> int:
        """Remove a run, and return how many rows it had."""
        from rq.ingest import commands
        from rq.ingest.summary import Observer

        with self._reader.select(Filter(runs=(run,))) as selection:
            runs = sorted({step.run for step in selection.steps})
        return commands.forget(self.path, runs, Observer())

    def find(self, text: str | None = None, **options: Unpack[Options]) -> Iterator[Rollout]:
        """Rollouts in order, loaded as they are asked for. A wrong filter raises at once."""
        return self._rollouts(*_parsed(options, text), ranked=False)

    def search(self, query: str, **options: Unpack[Options]) -> Iterator[Rollout]:
        """Full-text search by words, best match first."""
        return self._rollouts(*_parsed(options, query=query), ranked=True)

    def _rollouts(self, chosen: Filter, order: Order, ranked: bool) -> Iterator[Rollout]:
        def rollouts() -> Iterator[Any]:
            with self._reader.listing(chosen, order, RECORD_KEYS, ranked) as listing:
                yield None
                yield from (Rollout(**row) for row in listing.rows())

        lazy = rollouts()
        next(lazy)  # Runs up to the first yield, which checks the filter and fixes the candidates
        return lazy

    def count(self, text: str | None = None, **filters: Unpack[Filters]) -> int:
        """How many rollouts `find` would yield."""
        with self._reader.select(parse_filter(filters, text)) as selection:
            return selection.count()

    def get(self, id: str) -> Rollout:
        """One rollout, by its id or request id, or a unique prefix of either."""
        from rq.query.lookup import resolve

        with self._reader.connected() as db:
            target, chosen = resolve(db, id, Filter())
        if target.kind in ("group", "prompt"):
            raise QueryError(f"{id} is a {target.kind}. Use find({target.kind}={id!r})")
        found = list(self._rollouts(chosen, Order(limit=2), ranked=False))
        if len(found) != 1:
            raise QueryError(f"several rollouts have the request id {id}. Use find(reqid={id!r})")
        return found[0]

    def _report(self, chosen: Filter, order: Order, analysis: Callable[[Selection], Report]) -> Report:
        with self._reader.select(chosen) as selection:
            return arranged(analysis(selection), order)

    def steps(
        self,
        *,
        bin: int | None = None,
        pass_at: int | str | Iterable[int] = (),
        mean: str | Iterable[str] = (),
        correct: str | None = None,
        **options: Unpack[Options],
    ) -> Report:
        """The run's health, a row per step."""
        from rq.analysis.steps import steps

        return self._report(
            *_parsed(options),
            lambda selection: steps(selection, bin, comma_separated(pass_at), comma_separated(mean), correct),
        )

    def groups(self, *, uniform: bool = False, mixed: bool = False, **options: Unpack[Options]) -> Report:
        """A row per group."""
        from rq.analysis.groups import groups

        return self._report(*_parsed(options), lambda selection: groups(selection, uniform, mixed))

    def trend(
        self,
        text: str | None = None,
        *,
        match: str | None = None,
        bin: int | None = None,
        summary: bool = False,
        **options: Unpack[Options],
    ) -> Report:
        """How often the text filters or `match` hold per step, and whether the reward favours that."""
        from rq.analysis.trend import trend

        def analysis(selection: Selection) -> Report:
            found = trend(selection, match, bin)
            return found.summary if summary else found.by_step

        return self._report(*_parsed(options, text), analysis)

    def tally(
        self,
        field: str | None = None,
        *,
        extract: str | None = None,
        by: str | None = None,
        bins: int | None = None,
        **options: Unpack[Options],
    ) -> Report:
        """The commonest values of a field or a regex capture, or a histogram."""
        from rq.analysis.tally import tally

        chosen, order = _parsed(options)
        limit = None if order.sort or order.sample else order.limit
        return self._report(chosen, order, lambda selection: tally(selection, field, extract, by, bins, limit))

    def diff(self, a: int | str, b: int | str, **options: Unpack[Options]) -> Report:
        """The phrases that rose or fell most from steps `a` to steps `b`."""
        from rq.analysis.diff import diff

        return self._report(*_parsed(options), lambda selection: diff(selection, str(a), str(b)))

    def prompts(
        self,
        *,
        never_solved: bool = False,
        always_solved: bool = False,
        regressed: bool = False,
        improved: bool = False,
        correct: str | None = None,
        **options: Unpack[Options],
    ) -> Report:
        """A row per prompt."""
        from rq.analysis.prompts import prompts

        return self._report(
            *_parsed(options),
            lambda selection: prompts(selection, never_solved, always_solved, regressed, improved, correct),
        )

    def check(self, **options: Unpack[Options]) -> Report:
        """What is wrong with the dumps."""
        from rq.analysis.check import check

        return self._report(*_parsed(options), check)

    def info(self, **options: Unpack[Options]) -> Report:
        """A row per run and split, with its fields."""
        from rq.analysis.info import info

        chosen, order = _parsed(options)
        return self._report(chosen._replace(with_earlier_attempts=True), order, info)

    def sql(self, query: str, /, **parameters: Any) -> list[Row]:
        """Read-only SQL, or a named query."""
        from rq.query.raw_sql import run_sql

        with self._reader.connected() as db:
            return list(run_sql(db, query, parameters)[1])
