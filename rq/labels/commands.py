"""Carry out `rq label`. Listing, setting and removing are done here, and files, functions and judges elsewhere."""

from itertools import groupby
from operator import itemgetter

from rq.analysis.row_order import in_order
from rq.core.errors import QueryError, refusing_odd_values
from rq.core.report import Kind, Report
from rq.core.wording import nearest, plural
from rq.labels.request import LabelJob, Labelled, LabelRequest
from rq.labels.values import checked_name, labels_of
from rq.query.hints import why_empty
from rq.query.runner import QueryRunner
from rq.query.text.matching import matcher
from rq.query.text.patterns import compile_pattern
from rq.store import labels
from rq.store.entries import check_refs_exist
from rq.store.episodes import rollouts_of
from rq.store.session import one_transaction
from rq.store.sql import in_table

BY_HAND = "hand"


def label(job: LabelJob, request: LabelRequest) -> Report:
    is_listing = request.name is None and request.from_ is None
    if not is_listing and any(not test.text for test in job.chosen.texts):
        raise QueryError("a text filter is empty, as from a variable that was never set, so no label was changed")
    with refusing_odd_values(QueryError):
        report = _carry_out(job, request)
    if isinstance(report, Labelled):
        _note_hidden_names(job, report)
    return report


def _carry_out(job: LabelJob, request: LabelRequest) -> Report:
    if request.from_ is not None:
        from rq.labels.importing import label_from_file

        return label_from_file(job, request.from_, request.on or "id", request.note)
    if request.name is None:
        return _list(job)
    if request.against is not None:
        from rq.labels.agreement import agreement

        return agreement(job, request.name, request.against)
    if request.remove:
        return _remove(job, request.name.removeprefix("labels."))
    if request.with_ is None and request.judge is None and not callable(request.value):
        return _set(job, checked_name(request.name), request.value, request.note)
    from rq.labels.computing import compute

    return compute(job, checked_name(request.name), request)


def _list(job: LabelJob) -> Report:
    report = Report({"name": Kind.TEXT, "rollouts": Kind.INTEGER, "producers": Kind.JSON})
    with job.runner.filtered(job.chosen._replace(with_earlier_attempts=True)) as rows:
        among = f"e.ref {in_table(rows.table)}" if rows.scans else rows.condition
        for name, own in groupby(labels.counts(rows.db, among), itemgetter(0)):
            by_producer = {producer: count for _, producer, count in own}
            report.append(report.row(name, sum(by_producer.values()), list(by_producer)))
        if waiting := labels.count_waiting(rows.db):
            report.note(
                f"{plural(waiting, 'more label')} will come back if an ingest reads their rollouts as it did before."
            )
    if not report:
        report.note("No labels here. Set one with: rq label NAME VALUE --id ID")
    return in_order(report, job.order)


def _chosen_refs(job: LabelJob, report: Report) -> list[int]:
    """Return the first chosen row of each rollout."""
    first_rows: dict[int, int] = {}
    with job.runner.listing(job.chosen, job.order, ["id"]) as listing:
        rows = list(listing.refs)
        for row, rollout in zip(rows, rollouts_of(listing.filtered.db, rows), strict=True):
            first_rows.setdefault(rollout, row)
        if not rows:
            report.note(why_empty(listing.filtered))
    return list(first_rows.values())


def _takes_everything(job: LabelJob) -> bool:
    is_filtered = any(keyword not in ("in_", "ignore_case") for keyword, _ in job.chosen.typed)
    is_empty_list = job.chosen.only_steps == ()  # It selects nothing, and leaves nothing in `typed`
    return not (is_filtered or is_empty_list or job.order.limit or job.order.sample)


def _has_idle_pattern(job: LabelJob, count: int) -> bool:
    """Whether a regex that matches an empty text, as `hack|` does, has let every rollout through."""
    regexes = [test.text for test in job.chosen.texts if test.is_regex and test.is_wanted]
    if not any(matcher(compile_pattern(regex, True, False))(b"") for regex in regexes):
        return False
    return count == len(_chosen_refs(job._replace(chosen=job.chosen._replace(texts=())), Labelled()))


def _set(job: LabelJob, name: str, value: object, note: str | None) -> Report:
    report = Labelled()
    if refs := _chosen_refs(job, report):
        if _takes_everything(job) or _has_idle_pattern(job, len(refs)):
            job.runner.observer.confirm(f"Set {name} on all {plural(len(refs), 'rollout')}?")
        _store_value(job.runner, name, value, note, refs)
    report.add(name, labelled=len(refs))
    return report


def _store_value(runner: QueryRunner, name: str, value: object, note: str | None, refs: list[int]) -> None:
    try:
        given = list(labels_of(name, value))
    except TypeError as error:
        raise QueryError(str(error)) from error
    if not given or value == "":
        raise QueryError(f"that is no value for {name}. To take the label off, use --remove")
    with one_transaction(runner.path, runner.observer.notify) as db:
        check_refs_exist(db, refs)
        labels.add(db, [(ref, own, note, BY_HAND, None) for ref in refs for own in given])


def _remove(job: LabelJob, name: str) -> Report:
    report = Labelled()
    with job.runner.connected() as db:
        holders = labels.holders(db, name)
        if not holders:
            names = labels.types_by_name(db)
            raise QueryError(f"there is no label named {name}. {nearest(name, names) if names else ''}".strip())
    refs = list(holders) if _takes_everything(job) else _chosen_refs(job, report)
    if _takes_everything(job) or _has_idle_pattern(job, len(refs)):
        job.runner.observer.confirm(f"Take {name} off all {plural(len(holders), 'rollout')} that have it?")
    with one_transaction(job.runner.path, job.runner.observer.notify) as db:
        report.add(name, removed=labels.remove(db, name, refs))
    return report


def _note_hidden_names(job: LabelJob, report: Labelled) -> None:
    with job.runner.filtered(job.chosen.for_whole_steps()) as rows:
        spellings = rows.fields.label_names()
    for name in (row["name"] for row in report if row["labelled"] and f"labels.{row['name']}" in spellings):
        report.note(f"The rollouts have a field named {name} already, so ask for this one as labels.{name}.")
