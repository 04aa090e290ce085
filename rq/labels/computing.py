"""Label rollouts with a function or a judge, and save as it goes."""

import time
from collections import Counter, deque
from contextlib import closing
from functools import cache

from rq.core.errors import Error, QueryError
from rq.core.report import Report
from rq.core.wording import plural
from rq.labels.functions import InThisProcess, InWorkers
from rq.labels.judge_prompt import Question
from rq.labels.outcomes import GONE, Labeller, Outcome
from rq.labels.request import LabelJob, Labelled, LabelRequest
from rq.labels.score_changes import against_the_score
from rq.labels.verdicts import YES_OR_NO
from rq.query.hints import why_empty
from rq.store import labels
from rq.store.entries import existing_refs, id_of
from rq.store.episodes import rollouts_of
from rq.store.session import one_transaction

_SECONDS_BETWEEN_SAVES = 1.0
_MOST_CAUSES = 3


def compute(job: LabelJob, name: str, request: LabelRequest) -> Report:
    report = Labelled()
    with job.runner.listing(job.chosen, job.order._replace(limit=None), ["id"]) as listing:
        chosen = list(dict.fromkeys(rollouts_of(listing.filtered.db, list(listing.refs))))
        had_it = set() if request.again else labels.holders(listing.filtered.db, name)
        shown = [listing.filtered.fields.field(own) for own in request.show]
        if not chosen:
            report.note(why_empty(listing.filtered))
    # A sample is drawn first, so that the same seed goes on with it. A limit takes the next so many
    lacking = [ref for ref in chosen if ref not in had_it]
    refs = lacking[: job.order.limit or None]
    labeller: Labeller
    question = None
    if request.judge is not None:
        from rq.labels.judge import Judge

        question = Question(request.judge, request.choices or YES_OR_NO, request.show, job.chosen.scope)
        if not request.again and (other := _other_question(job, name, question)):
            raise QueryError(f"{name} holds answers to another question: '{other}'. Use --again, or another name")
        labeller = judge = Judge(job.runner._replace(mask=job.mask), name, request, question, shown)
        if refs:
            job.runner.observer.confirm(f"Send {judge.what_it_sends(refs)}?")
    elif request.with_ is not None:
        labeller = InWorkers(job.runner, request.with_, name, request.timeout)
    else:
        labeller = InThisProcess(job.runner, request.value, name)
    keeper = _LabelSaver(job, name, labeller.producer, request, question and str(question))
    keeper.keep_all(labeller, refs)
    counts = {"labelled": keeper.labelled, "skipped": len(chosen) - len(lacking), "failed": keeper.failures.total()}
    changes = {}
    if request.judge is None:
        with job.runner.connected() as db, db.snapshot():
            changes = against_the_score(db, name, [ref for ref in chosen if ref not in keeper.unlabelled])
    report.notes += keeper.about_failures()
    report.add(name, **counts, **changes)
    if without := len(refs) - keeper.labelled - keeper.failures.total():
        report.note(f"The function gave None or NaN for {plural(without, 'rollout')}, so those got no label.")
    if request.again and keeper.unlabelled:
        report.note(f"{plural(len(keeper.unlabelled), 'rollout')} got no new value, so any old one stays.")
    if question and (other := _other_question(job, name, question)):
        report.note(f"Some rollouts still have answers to '{other}'. Judge those --again too, or --remove theirs.")
    return report


def _other_question(job: LabelJob, name: str, question: Question) -> str | None:
    with job.runner.connected() as db:
        return labels.other_question(db, name, str(question))


class _LabelSaver:
    """Saves outcomes about once a second while a labeller works, and counts the failures."""

    def __init__(self, job: LabelJob, name: str, producer: str, request: LabelRequest, question: str | None) -> None:
        self._question = question
        self._job, self._name, self._producer, self._request = job, name, producer, request
        self._notify = cache(job.runner.observer.notify)  # It may wait for an ingest at every save
        self._done: deque[Outcome] = deque()
        self._saved = self.labelled = 0
        self.failures: Counter[str] = Counter()
        self.unlabelled: set[int] = set()
        self._examples: dict[str, tuple[int, str]] = {}

    def keep_all(self, labeller: Labeller, refs: list[int]) -> None:
        """Label these rollouts. Whatever stops the work, the labels known by then are saved."""
        saved_at = time.monotonic()
        try:
            with closing(labeller.work(refs, self._done)) as ticks:
                for _ in ticks:
                    count = self._saved + len(self._done)
                    self._job.runner.observer.progress(
                        f"{self._name}: {count:,} of {len(refs):,}", count / max(1, len(refs))
                    )
                    if time.monotonic() - saved_at >= _SECONDS_BETWEEN_SAVES:
                        self._save()
                        saved_at = time.monotonic()
        except (Error, KeyboardInterrupt):
            self._save()
            if self.labelled:
                self._notify(f"Saved {self._name} on {plural(self.labelled, 'rollout')}. {self._how_to_go_on}")
            for note in self.about_failures():
                self._notify(note)
            raise
        self._save()

    def about_failures(self) -> list[str]:
        notes = []
        with self._job.runner.connected() as db:
            for kind, count in self.failures.most_common(_MOST_CAUSES):
                ref, cause = self._examples[kind]
                example = "" if cause == GONE else f", such as {id_of(db, ref)}"
                notes.append(f"No {'new ' * self._request.again}label for {plural(count, 'rollout')}{example}: {cause}")
        return notes

    @property
    def _how_to_go_on(self) -> str:
        return "The others keep their old values." if self._request.again else "The same command goes on from there."

    def _save(self) -> None:
        outcomes = list(self._done.copy())
        changed = [outcome for outcome in outcomes if outcome.labels]
        present = self._write(changed) if changed else set()
        for outcome in outcomes:
            self._done.popleft()
            if not outcome.labels:
                self.unlabelled.add(outcome.ref)
            if cause := outcome.failure or (outcome.labels and outcome.ref not in present and GONE):
                kind = cause.partition(": ")[0]
                self.failures[kind] += 1
                self._examples.setdefault(kind, (outcome.ref, cause))
            elif outcome.labels:
                self.labelled += 1
        self._saved += len(outcomes)

    def _write(self, outcomes: list[Outcome]) -> set[int]:
        """Store the outcomes, and return the refs whose rollouts an ingest has not removed meanwhile."""
        with one_transaction(self._job.runner.path, self._notify) as db:
            present = existing_refs(db, [outcome.ref for outcome in outcomes])
            if self._request.again:
                labels.remove(db, self._name, present)
            kept = (outcome for outcome in outcomes if outcome.ref in present)
            note = self._request.note
            source = self._producer, self._question
            labels.add(db, [(own.ref, label, own.note or note, *source) for own in kept for label in own.labels])
        return present
