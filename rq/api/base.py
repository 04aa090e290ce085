"""What every method of a Database stands on: its keywords, and the way from a question to an answer."""

import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, TypeVar, cast

from rq.core.report import Report, Row
from rq.query.filtered_rows import Notify
from rq.query.filters.filter import Filter
from rq.query.filters.keywords import FilterKeywords, parse_filter
from rq.query.listing import Listing
from rq.query.ordering import Order, OrderKeywords
from rq.query.runner import QueryRunner, keep_quiet
from rq.store.record import RECORD_KEYS, Rollout
from rq.workers import THIS_MACHINE, Workers

if TYPE_CHECKING:
    from rq.analysis.export import DataSet, ExportRequest
    from rq.query.selection import Selection

PathLike = str | os.PathLike[str]
Names = str | Iterable[str]
Request = TypeVar("Request")
Answer = TypeVar("Answer", bound=Report)
Analysis = Callable[["Selection", Request, Order], Answer]


class Keywords(FilterKeywords, OrderKeywords, total=False):
    pass


class AnalysisKeywords(Keywords, total=False):
    reward: str | None


def parsed(keywords: Keywords, text: str | None = None, query: str | None = None) -> tuple[Filter, Order]:
    order = Order(keywords.get("sort"), keywords.get("limit"), keywords.get("sample"), keywords.get("seed"))
    filters = {name: value for name, value in keywords.items() if name not in Order._fields}
    return parse_filter(filters, text, query), order.checked()


class Base:
    def __init__(
        self,
        path: str,
        *,
        _notify: Notify = keep_quiet,
        _progress: Callable[[str, float], None] = keep_quiet,
        _confirm: Notify = keep_quiet,
        _workers: Workers = THIS_MACHINE,
    ) -> None:
        self.path, self._progress, self._confirm = path, _progress, _confirm
        self._runner = QueryRunner(path, _notify, _workers)

    def _analyse(
        self, analysis: Analysis[Request, Answer], request: Request, keywords: AnalysisKeywords, text: str | None = None
    ) -> Answer:
        reward = keywords.pop("reward", None)
        return self._answer(analysis, request, *parsed(keywords, text), reward)

    def _answer(
        self,
        analysis: Analysis[Request, Answer],
        request: Request,
        chosen: Filter,
        order: Order,
        reward: str | None = None,
    ) -> Answer:
        from rq.query.caveats import add_caveats

        with self._runner.select(chosen) as selection:
            if reward:
                selection.score_by(reward)
            report = analysis(selection, request, order)
            add_caveats(report, selection)
        return report

    @contextmanager
    def _data_set(self, request: "ExportRequest", keywords: Keywords) -> Iterator["DataSet"]:
        """Holds no snapshot while the caller reads."""
        from rq.analysis.export import DataSet
        from rq.query.caveats import add_caveats
        from rq.query.selection import Selection

        reward = cast("AnalysisKeywords", keywords).pop("reward", None)
        chosen, order = parsed(keywords)
        with self._runner.connected() as db:
            with db.snapshot():
                selection = Selection(db, chosen, self._runner.notify)
                if reward:
                    selection.score_by(reward)
                data_set = DataSet(selection, request, order)
                add_caveats(data_set.plan, selection)
            yield data_set

    def _rollouts(self, chosen: Filter, order: Order, ranked: bool) -> Iterator[Rollout]:
        rows = self._rows(chosen, order, RECORD_KEYS, ranked)
        return (Rollout(**row) for row in rows)

    def _rows(self, chosen: Filter, order: Order, fields: Sequence[str], ranked: bool) -> Iterator[Row]:
        def loaded(listing: Listing) -> Iterator[Row]:
            with opened:
                yield from listing.rows()

        opened = ExitStack()  # Entered here, which checks the filter and fixes the candidates; left after the last row
        return loaded(opened.enter_context(self._runner.listing(chosen, order, fields, ranked)))
