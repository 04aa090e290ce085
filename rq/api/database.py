"""`Database`: a method for each command. The commands call these, so both check, answer and explain alike.

Methods import what they need when they are called, so that a look-up loads nothing heavy.
"""

import os
from collections.abc import Callable, Generator, Iterable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from typing import TYPE_CHECKING, Any, NamedTuple, TypeVar, Unpack, overload

from rq.core.attempts import is_earlier_attempt
from rq.core.errors import IngestError, QueryError
from rq.core.mask import NO_MASK, Mask
from rq.core.observer import SILENT, Observer
from rq.core.paths import absolute, database_path, main_file
from rq.core.report import Kind, Kinds, Report, Row
from rq.core.values import comma_separated, one_or_many
from rq.core.wording import plural
from rq.query.filters.filter import Filter
from rq.query.filters.keywords import FilterKeywords, Regex, parse_filter, regex_text
from rq.query.filters.ranges import Choice
from rq.query.hints import hint_about
from rq.query.id_lookup import Target, identify
from rq.query.listing import Listing
from rq.query.ordering import Order, OrderKeywords
from rq.query.runner import QueryRunner
from rq.store import entries
from rq.store.conversations import PARTS
from rq.store.record import RECORD_KEYS, Rollout
from rq.workers import Workers

if TYPE_CHECKING:
    from rq.analysis.compare import Comparison
    from rq.analysis.diagnosis.finding import Findings
    from rq.analysis.export import DataSet
    from rq.analysis.metrics import MetricsReport
    from rq.analysis.step_report import StepReport
    from rq.analysis.trend import TrendReport
    from rq.api.browser import Browser
    from rq.api.own_rows import OwnRows
    from rq.ingest.summary import Summary
    from rq.query.selection import Selection
    from rq.store.summaries.slices import StepSummary

PathLike = str | os.PathLike[str]
Records = Iterable[Mapping[str, Any]]
Names = str | Iterable[str]
Request = TypeVar("Request")
Answer = TypeVar("Answer", bound=Report)


class Keywords(FilterKeywords, OrderKeywords, total=False):
    pass


class AnalysisKeywords(Keywords, total=False):
    reward: str | None


class Count(NamedTuple):
    total: int
    hint: str | None  # Why it is 0, or lower than one might think


def connect(path: PathLike | None = None, *, jobs: int | None = None, ray: str | None = None) -> "Database":
    """The database at `path`, else $RQ_DB, else ./rq.db. Only `ingest` creates it: as a folder, if a slash ends it."""
    return Database(absolute(database_path(path)), jobs, ray)


class Database:
    """A database of rollouts. It holds nothing open between calls, so it needs no closing and any thread may use it.

    Every method that reads rollouts takes the commands' filters as keywords. Those that return several also take
    sort, limit, sample and seed.
    """

    def __init__(
        self,
        path: str,
        jobs: int | str | None = None,
        ray: str | None = None,
        observer: Observer = SILENT,
        mask: Mask = NO_MASK,
    ) -> None:
        self.path, self.mask, self._observer = path, mask, observer
        self._runner = QueryRunner(path, observer, Workers.chosen(jobs, ray)._replace(notify=observer.notify), mask)

    def __repr__(self) -> str:
        return f"rq.connect({self.path!r})"

    def __enter__(self) -> "Database":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    # Changing it

    def ingest(
        self,
        paths: PathLike | Iterable[PathLike] | Records | None = None,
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
        dataset: PathLike | Iterable[PathLike] = (),
        no_index: bool = False,
    ) -> Row:
        """Load files, folders or a list of dicts, or look again at the paths given before. Rejects are counted."""
        names = None if paths is None else _path_names(paths)
        reading = {"map": map, "reader": reader, "tokenizer": tokenizer, "max_record_size": max_record_size}
        naming = {"run": run, "split": split, "records": records, "group_size": group_size, "step": step}
        summary = self.ingest_with_summary(names, no_index, _path_names(dataset), **reading, **naming)
        if summary.errors:
            raise IngestError("\n".join(summary.errors))
        return summary.as_row()

    def forget(self, run: str) -> int:
        """Remove a run with its labels, and return how many rows it had. `run` may be a glob."""
        from rq.ingest.commands import forget
        from rq.store import labels
        from rq.store.metrics import runs_with_metrics

        with self._runner.filtered(Filter(runs=(run,))) as rows:
            runs = sorted(rows.runs)
            logs = " and the metrics" if rows.runs.intersection(runs_with_metrics(rows.db)) else ""
            what = f"{plural(rows.count(), 'rollout')}{logs} of {', '.join(runs)}"
            if labelled := sum(count for _, _, count in labels.counts(rows.db, rows.condition)):
                what += f", with {plural(labelled, 'label')} that no ingest can bring back"
        self._observer.confirm(f"Remove {what}?")
        with self._showing_progress():
            removed = forget(self.path, self._runner.workers, runs, self._observer)
        self._observer.notify(f"Removed {what}.")
        return removed

    def label(
        self,
        name: str | None = None,
        value: object = None,
        *,
        note: str | None = None,
        remove: bool = False,
        from_: PathLike | Records | None = None,
        on: Names | None = None,
        with_: str | None = None,
        judge: str | None = None,
        model: str | None = None,
        base_url: str | None = None,
        again: bool = False,
        timeout: float | None = None,
        choices: Names = (),
        show: Names = (),
        against: str | None = None,
        **keywords: Unpack[Keywords],
    ) -> Report:
        """Give rollouts a value, or what a function makes of each. Alone, it lists the labels."""
        from rq.labels.commands import label
        from rq.labels.request import LabelJob, LabelRequest

        path = None if from_ is None else _one_name(from_)
        keys = None if on is None else ",".join(comma_separated(on))
        judging = judge, model, base_url, again, timeout, tuple(comma_separated(choices)), tuple(comma_separated(show))
        request = LabelRequest(name, value, note, remove, path, keys, with_, *judging, against)
        with self._showing_progress():
            return label(LabelJob(self._runner._replace(mask=NO_MASK), *parse_keywords(keywords), self.mask), request)

    # Rollouts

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
            return self._rollouts(*parse_keywords(keywords, text))
        return self._rows(*parse_keywords(keywords, text), comma_separated(fields))

    def search(self, query: str, **keywords: Unpack[Keywords]) -> Iterator[Rollout]:
        """Search by words, and give the best match first."""
        return self._rollouts(*parse_keywords(keywords, query=query), ranked=True)

    def matches(self, text: str | None = None, **keywords: Unpack[Keywords]) -> Iterator[Row]:
        """A short row for each match of the text filters, which says where it is. `limit` counts these rows."""
        return self.match_rows(*parse_keywords(keywords, text))

    def count(self, text: str | None = None, **filters: Unpack[FilterKeywords]) -> int:
        """How many rollouts `find` would give."""
        with self._runner.filtered(parse_filter(filters, text)) as rows:
            return rows.count()

    def get(self, id: str) -> Rollout:
        """One rollout, by its id or request id, or a unique prefix of either."""
        target = self.identify(id)
        if target.kind in ("group", "prompt"):
            raise QueryError(f"{id} is a {target.kind}. Use find({target.kind}={id!r})")
        found = list(self._rollouts(target.filter, Order(limit=2)))
        if len(found) != 1:
            raise QueryError(f"several rollouts have the request id {id}. Use find(reqid={id!r})")
        return found[0]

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
        unseen: bool = False,
        **keywords: Unpack[AnalysisKeywords],
    ) -> Report:
        """A data set for the next run: sft, pairs, prompts, or with dataset the training set's own rows."""
        options = fields, messages, correct, per_prompt, margin, solve_rate, unseen
        with self.data_set(kind, *options, **keywords) as data_set:
            return data_set.as_report()

    def sql(self, query: str, /, **parameters: object) -> list[Row]:
        """Run read-only SQL, or a named query."""
        with self.sql_rows(query, parameters) as (_, rows):
            return list(rows)

    # Analyses

    def steps(
        self,
        *,
        bin: int | None = None,
        by: str | None = None,
        pass_at: int | str | Iterable[int | str] = (),
        pass_all: int | str | Iterable[int | str] = (),
        mean: str | Iterable[str] = (),
        correct: str | None = None,
        **keywords: Unpack[AnalysisKeywords],
    ) -> "StepReport[StepSummary]":
        """The run's health, a row per step."""
        from rq.analysis.steps import StepsRequest, parse_tries, steps

        tries = parse_tries(pass_at, "--pass-at"), parse_tries(pass_all, "--pass-all")
        return self._analyse(steps, StepsRequest(bin, by, *tries, comma_separated(mean), correct), keywords)

    def metrics(self, names: Names = (), /, *more: str, **keywords: Unpack[Keywords]) -> "MetricsReport":
        """The trainer's metrics: a row for each, or given their names, globs or meanings a row per step."""
        from rq.analysis.metrics import metrics

        return self._answer(metrics, [*map(str, one_or_many(names)), *more], *parse_keywords(keywords))

    def groups(self, *, uniform: bool = False, mixed: bool = False, **keywords: Unpack[AnalysisKeywords]) -> Report:
        """A row per group."""
        from rq.analysis.groups import GroupsRequest, groups

        return self._analyse(groups, GroupsRequest(uniform, mixed), keywords)

    def trend(
        self,
        text: str | None = None,
        *,
        match: str | None = None,
        bin: int | None = None,
        by: str | None = None,
        summary: bool = False,
        **keywords: Unpack[AnalysisKeywords],
    ) -> "TrendReport":
        """How often the text filters or `match` hold per step, and whether the reward favours that."""
        from rq.analysis.trend import TrendRequest, trend

        return self._analyse(trend, TrendRequest(match, bin, by, summary), keywords, text)

    def tally(
        self,
        field: str | None = None,
        *,
        extract: Regex | None = None,
        by: str | None = None,
        bins: int | None = None,
        **keywords: Unpack[AnalysisKeywords],
    ) -> Report:
        """The commonest values of a field or a regex capture, or a histogram."""
        from rq.analysis.tally import TallyRequest, tally

        return self._analyse(tally, TallyRequest(field, extract and regex_text(extract), by, bins), keywords)

    def tools(self, *, by: str | None = None, **keywords: Unpack[AnalysisKeywords]) -> Report:
        """A row per tool: its calls and errors, and whether the reward favours calling it."""
        from rq.analysis.tools import tools

        return self._analyse(tools, by, keywords)

    def diff(self, a: int | str, b: int | str, **keywords: Unpack[AnalysisKeywords]) -> Report:
        """The phrases that rose or fell most from steps `a` to steps `b`."""
        from rq.analysis.diff import DiffRequest, diff

        return self._analyse(diff, DiffRequest(str(a), str(b)), keywords)

    def compare(
        self,
        side_a: str | None = None,
        side_b: str | None = None,
        /,
        *,
        a: str | None = None,
        b: str | None = None,
        by: str | None = None,
        prompts: bool = False,
        each: bool = False,
        **keywords: Unpack[AnalysisKeywords],
    ) -> "Comparison":
        """What differs between two sets of rollouts. A side is RUN, RUN@STEPS or @STEPS; `a` and `b` narrow them."""
        from rq.analysis.compare import CompareRequest, compare

        return self._analyse(compare, CompareRequest(side_a, side_b, a, b, by, prompts, each), keywords)

    def why(
        self,
        paths: PathLike | Iterable[PathLike] | None = None,
        *,
        correct: str | None = None,
        by: str | None = None,
        **keywords: Unpack[AnalysisKeywords],
    ) -> "Findings":
        """What is wrong with each run, the likeliest cause first. With `paths`, it ingests those and looks at them."""
        from rq.analysis.diagnosis.run_data import WhyRequest
        from rq.analysis.diagnosis.why import why

        if paths is not None:
            self.ingest(paths := _path_names(paths), no_index=True)
            keywords["run"] = keywords.get("run") or self.runs_under(paths)
        return self._analyse(why, WhyRequest(correct, by), keywords)

    def uplift(self, **keywords: Unpack[AnalysisKeywords]) -> "Findings":
        """The phrases, tools and measures that the reward favours or penalises within groups, the largest first."""
        from rq.analysis.diagnosis.favoured import uplift

        return self._analyse(uplift, None, keywords)

    def prompts(
        self,
        *,
        never_solved: bool = False,
        always_solved: bool = False,
        regressed: bool = False,
        improved: bool = False,
        correct: str | None = None,
        **keywords: Unpack[AnalysisKeywords],
    ) -> Report:
        """A row per prompt."""
        from rq.analysis.prompts import PromptsRequest, prompts

        return self._analyse(
            prompts, PromptsRequest(never_solved, always_solved, regressed, improved, correct), keywords
        )

    def check(self, **keywords: Unpack[Keywords]) -> "Findings":
        """What is wrong with the dumps."""
        from rq.analysis.diagnosis.check import check

        return self._answer(check, None, *parse_keywords(keywords))

    def info(self, **keywords: Unpack[Keywords]) -> Report:
        """A row per run and split, with its fields."""
        from rq.analysis.info import info

        chosen, order = parse_keywords(keywords)
        return self._answer(info, None, chosen._replace(with_earlier_attempts=True), order)

    # For rq's own commands and viewer, which stream their rows and draw them. These may change in any release

    def ingest_with_summary(
        self, paths: Sequence[str] | None, no_index: bool, dataset: Sequence[str] = (), **options: Any
    ) -> "Summary":
        """Like `ingest`, but with all there is to say. The summary lists files that gave nothing, and doesn't raise."""
        from rq.ingest.commands import ingest
        from rq.ingest.options import parse_options

        parsed = parse_options(**options)
        with self._showing_progress():
            return ingest(self.path, self._runner.workers, paths, parsed, dataset, not no_index, self._observer)

    def watch(
        self, paths: Sequence[str] | None, no_index: bool, dataset: Sequence[str] = (), **options: Any
    ) -> Generator[tuple["Summary", Report], None, None]:
        """Ingest again and again. After each look, yield its summary and a row for each step that it added to."""
        from rq.analysis.steps import sizes_and_means
        from rq.ingest.commands import watch
        from rq.ingest.options import parse_options

        parsed = parse_options(**options)
        looks = watch(self.path, self._runner.workers, paths, parsed, dataset, not no_index, self._observer)
        with closing(looks), self._showing_progress():
            for summary in looks:
                self._observer.finish()
                has_news = bool(summary.steps)  # An idle look should cost nothing
                yield (
                    summary,
                    self._answer(sizes_and_means, summary.steps, Filter(), Order()) if has_news else Report({}),
                )

    def watch_why(
        self, paths: Sequence[str], correct: str | None, by: str | None, **keywords: Unpack[AnalysisKeywords]
    ) -> Generator[tuple["Summary", "Findings | None"], None, None]:
        """Ingest again and again. After each look, yield its summary and any findings that have not been told yet."""
        import fnmatch

        from rq.analysis.diagnosis.alerts import Alerts
        from rq.analysis.diagnosis.run_data import WhyRequest
        from rq.analysis.diagnosis.why import why

        reward = keywords.pop("reward", None)
        chosen, _ = parse_keywords(keywords)

        def look(run: str | None, last_step: int | None) -> "Findings":
            runs = [run] if run else chosen.runs or (self.runs_under(paths) if paths else None) or ()
            until = () if last_step is None else parse_filter({"step": f"..{last_step}"}).steps
            own = chosen._replace(runs=tuple(runs), steps=(*chosen.steps, *until))
            return self._answer(why, WhyRequest(correct, by), own, Order(), reward)

        alerts, has_looked = Alerts(look), False
        with closing(self.watch(paths or None, no_index=True)) as looks:
            for summary, _steps in looks:
                has_news = summary.steps or summary.scalars or (summary.found_rollouts and not has_looked)
                if has_news and all(fnmatch.filter(self.run_names(), run) for run in chosen.runs):  # It may yet come
                    has_looked = True
                    yield summary, alerts.new_findings()
                else:
                    yield summary, None

    def has_ingested(self, path: str) -> bool:
        from rq.ingest.file_identity import is_ingested

        if not (os.path.exists(main_file(self.path)) and os.path.getsize(main_file(self.path))):
            return False
        with self._runner.connected() as db:
            return is_ingested(db, path)

    def runs_under(self, paths: Sequence[str]) -> list[str] | None:
        """The runs that these files and folders were read into, as --run takes them. None stands for all."""
        from rq.ingest.discovery import locate
        from rq.store.files import STDIN, runs_read_from
        from rq.store.metrics import runs_with_metrics

        with self._runner.connected() as db:
            places = map(locate, paths)
            runs = {run for place in places for run in (*runs_read_from(db, place), *runs_with_metrics(db, place))}
        return sorted(run for run in runs if not is_earlier_attempt(run)) if runs and STDIN not in paths else None

    def listing(
        self, chosen: Filter, order: Order, fields: Sequence[str] | None = None, ranked: bool = False
    ) -> AbstractContextManager[Listing]:
        """The rows of `find`, or if `ranked` of `search`, with the kinds of their columns and their total."""
        return self._runner.listing(chosen, order, fields, ranked)

    def match_rows(self, chosen: Filter, order: Order, ranked: bool = False) -> Iterator[Row]:
        from itertools import islice

        from rq.analysis.parts import matches

        if not (chosen.searches or any(test.is_wanted for test in chosen.texts)):
            raise QueryError("--matches needs something to look for: TEXT, --regex or --search")
        sides = ("input", "output") if chosen.scope in ("input", "any") else ("output",)
        return islice(self._rows(chosen, order, ["id", *sides], ranked, matches), order.limit or None)

    def count_with_hint(self, chosen: Filter) -> Count:
        with self._runner.filtered(chosen) as rows:
            total = rows.count()
            return Count(total, hint_about(rows, found_any=total > 0))

    def identify(self, id: str, other_id: str | None = None, chosen: Filter | None = None) -> Target:
        """What an id or a pair of ids stands for, among the rollouts that pass a filter."""
        with self._runner.connected() as db:
            return identify(db, id, other_id, chosen or Filter())

    def example(self, id: str) -> Row:
        """The rollout with this id, or the first of the group, with all that it takes to draw it."""
        with self.listing(self.identify(id).filter, Order(limit=1)) as listing:
            return next(listing.rows_to_draw())

    def parts(self, records: list[Row], turns: Choice | None, is_outline: bool) -> Report:
        """A row for each part of these rollouts' outputs."""
        from rq.analysis.parts import parts

        return parts(records, turns, is_outline)

    def tokens(self, record: Row, tokenizer: str | None, order: Order) -> Report:
        """A row for each token of a rollout."""
        from rq.analysis.row_order import in_order
        from rq.analysis.tokens import tokens

        # Token ids can be masked only once they are spelled out
        true_record = Database(self.path, ray="").example(record["id"]) if self.mask else record
        with self._runner.connected() as db:
            return in_order(tokens(true_record, tokenizer, entries.tokenizer_of(db, record["id"]), self.mask), order)

    @contextmanager
    def data_set(
        self,
        kind: str,
        fields: Names,
        messages: bool,
        correct: str | None,
        per_prompt: int | None,
        margin: float | None,
        solve_rate: str | float | None,
        unseen: bool,
        **keywords: Unpack[AnalysisKeywords],
    ) -> Iterator["DataSet | OwnRows"]:
        """The rows of `export`, loaded one by one. No snapshot is held while the caller reads."""
        from rq.analysis.export import DataSet, ExportRequest, plan_of_own_rows
        from rq.api.own_rows import OwnRows
        from rq.query.selection import Selection

        rates = None if solve_rate is None else str(solve_rate)
        request = ExportRequest(kind, comma_separated(fields), messages, correct, per_prompt, margin, rates, unseen)
        reward = keywords.pop("reward", None)
        chosen, order = parse_keywords(keywords)
        with self._runner.connected() as db:
            with db.snapshot():
                selection = Selection(db, chosen, reward)
                data_set: DataSet | OwnRows
                if kind == "dataset":
                    data_set = OwnRows(plan_of_own_rows(selection, request, order), self.mask)
                else:
                    data_set = DataSet(selection, request, order)
                selection.add_caveats(data_set.plan)
            yield data_set

    @contextmanager
    def sql_rows(self, query: str, parameters: Mapping[str, object]) -> Iterator[tuple[Kinds, Iterator[Row]]]:
        """The likely kinds of a query's columns, and its rows as they are fetched."""
        from rq.query.raw_sql import run_sql

        with self._runner.connected() as db:
            yield run_sql(db, query, parameters)

    def sql_report(self, query: str, parameters: Mapping[str, object], order: Order) -> Report:
        """A query's rows, sorted, sampled and counted as a report's are."""
        from rq.analysis.row_order import fill

        with self.sql_rows(query, parameters) as (kinds, rows):
            report, fetched = Report(kinds), list(rows) if order.sample else rows
            fill(report, lambda: fetched, lambda row: row, order)
        if not report:
            report.note("No rows.")
        return report

    @staticmethod
    def named_queries(order: Order) -> Report:
        from rq.analysis.row_order import in_order
        from rq.query.raw_sql import named_queries

        report = Report({"name": Kind.TEXT, "description": Kind.TEXT})
        report.extend(report.row(name, text.partition("\n")[0].lstrip("- ")) for name, text in named_queries().items())
        return in_order(report, order)

    @staticmethod
    def reader_names() -> list[str]:
        from rq.formats.registry import LAYOUTS

        return list(LAYOUTS)

    def run_names(self) -> list[str]:
        with self._runner.filtered(Filter(with_earlier_attempts=True)) as rows:
            return sorted(rows.runs)

    def field_names(self) -> list[str]:
        with self._runner.filtered(Filter()) as rows:
            return rows.fields.names()

    def prompt_texts(self, prompt_ids: Iterable[str | None]) -> list[str | None]:
        from rq.store.texts import prompt_text

        with self._runner.connected() as db:
            return [prompt_text(db, prompt_id) for prompt_id in prompt_ids]

    def task_names(self, prompt_ids: Iterable[str | None]) -> list[str | None]:
        """The names that the dumps have for these prompts' tasks."""
        from rq.store.texts import task_name_of

        with self._runner.connected() as db:
            return [task_name_of(db, prompt_id) for prompt_id in prompt_ids]

    def id_length(self) -> int:
        """How many characters of an id a table has to print for it to be unique."""
        with self._runner.connected() as db:
            return entries.short_id_length(db)

    def browse(self, chosen: Filter, sample: Order | None = None) -> "Browser":
        """A place among the rollouts that pass a filter, or a sample of them, which the viewer moves."""
        from rq.api.browser import Browser

        return Browser(self._runner, chosen, sample)

    def _analyse(
        self,
        analysis: Callable[["Selection", Request, Order], Answer],
        request: Request,
        keywords: AnalysisKeywords,
        text: str | None = None,
    ) -> Answer:
        reward = keywords.pop("reward", None)
        return self._answer(analysis, request, *parse_keywords(keywords, text), reward)

    def _answer(
        self,
        analysis: Callable[["Selection", Request, Order], Answer],
        request: Request,
        chosen: Filter,
        order: Order,
        reward: str | None = None,
    ) -> Answer:
        with self._showing_progress(), self._runner.select(chosen, reward) as selection:
            report = analysis(selection, request, order)
            selection.add_caveats(report)
        return report

    def _rollouts(self, chosen: Filter, order: Order, ranked: bool = False) -> Iterator[Rollout]:
        rows = self._rows(chosen, order, RECORD_KEYS, ranked, Listing.rows_with_parts)
        return (Rollout.of(row, row[PARTS]) for row in rows)

    def _rows(
        self,
        chosen: Filter,
        order: Order,
        fields: Sequence[str],
        ranked: bool = False,
        read: Callable[[Listing], Iterator[Row]] = Listing.rows,
    ) -> Iterator[Row]:
        def loaded(listing: Listing) -> Iterator[Row]:
            with opened:
                yield from read(listing)

        opened = ExitStack()  # Entered here, which checks the filter and fixes the candidates; left after the last row
        return loaded(opened.enter_context(self.listing(chosen, order, fields, ranked)))

    @contextmanager
    def _showing_progress(self) -> Iterator[None]:
        try:
            yield
        finally:
            self._observer.finish()


def _path_names(given: PathLike | Iterable[PathLike] | Records) -> list[str]:
    items: list[Any] = [given] if isinstance(given, str | os.PathLike | Mapping) else list(given)
    if any(isinstance(item, Mapping) for item in items):
        return [_one_name(items)]
    return list(map(_one_name, items))


def _one_name(given: PathLike | Records) -> str:
    if isinstance(given, str | os.PathLike):
        return os.path.expanduser(given)
    from rq.ingest.discovery import GivenRecords

    return GivenRecords.of(given)


def parse_keywords(keywords: Keywords, text: str | None = None, query: str | None = None) -> tuple[Filter, Order]:
    order = Order(keywords.get("sort"), keywords.get("limit"), keywords.get("sample"), keywords.get("seed"))
    filters = {name: value for name, value in keywords.items() if name not in Order._fields}
    return parse_filter(filters, text, query), order.checked()


def parse_mask(regexes: Sequence[str]) -> Mask:
    if not regexes:
        return NO_MASK
    from rq.query.text.matching import mask_for

    return mask_for(regexes)
