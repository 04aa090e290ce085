"""Give each metric log its run: the one whose dumps it fits, or one of its own. Two experiments never merge."""

import os
import re
from collections import defaultdict
from collections.abc import Collection, Iterator
from functools import cache

from rq.core.attempts import attempt_name, current_name
from rq.core.metric_names import names_by_meaning
from rq.formats.location import is_layout_folder
from rq.formats.source import plain_name
from rq.ingest.log_fit import DumpMean, Fit, Quality, contradict, fit_of
from rq.ingest.storing import shown_path
from rq.ingest.summary import Summary
from rq.query.steps import all_steps
from rq.store.files import STDIN, folders_of_runs
from rq.store.metrics import KnownLog, MetricSeries, all_logs, names_in, save_log, series_in
from rq.store.session import WriteSession
from rq.store.summaries.cache import SummaryCache

# Folders that loggers make inside an experiment's own
_LOGGERS_FOLDER = re.compile(
    r"checkpoint-\d+|runs|wandb|(?:offline-)?run-\d{8}_\d{6}-\w+|(?:tensorboard|tb)(?:_logs?)?|dashboard|monitors"
    r"|metrics|[A-Z][a-z]{2}\d\d_\d\d-\d\d-\d\d_.*|trainer|orchestrator"
)
_WANDB_ID = re.compile(r"/(?:offline-)?run-\d{8}_\d{6}-(\w+)/")
_Place = tuple[str | None, int]  # A run, and the offset of steps
_MISFIT = (
    "the log {} is not attached, since it doesn't fit the dumps or the other logs of its run. It may be from another"
    " attempt. To see it as a run of its own, ingest it with --run NAME"
)
_MOST_COMPARED = 5  # Metrics, to tell whether two logs contradict each other


class LogPlacer:
    def __init__(self, session: WriteSession, summary: Summary) -> None:
        self._session, self._db, self._summary = session, session.db, summary
        self._dump_means = cache(self._read_dump_means)
        self._names, self._series = cache(self._read_names), cache(self._read_series)

    def place(self, changed: Collection[int | None]) -> None:
        """Decide the run of every log afresh, since new dumps or a new log can change the answer."""
        stored = all_logs(self._db)
        if not stored:
            return
        self._folders = folders_of_runs(self._db)
        self._logs = {log.ref: KnownLog(log.ref, log.path, log.reader, named_run=log.named_run) for log in stored}
        fits: defaultdict[str, list[tuple[KnownLog, Fit]]] = defaultdict(list)
        alone: defaultdict[str, list[KnownLog]] = defaultdict(list)
        for log in self._logs.values():
            if found := self._run_with_dumps(log):
                fits[found[0]].append((log, found[1]))
            else:
                alone[log.named_run or _own_folder(log.path)].append(log)
        places = dict(place for run, own in fits.items() for place in self._among_dumps(run, own))
        taken = set(self._folders)
        for folder, logs in alone.items():
            taken.add(name := logs[0].named_run or _free_name(folder, taken))
            places |= self._without_dumps(name, logs)
        for log in stored:
            self._save(log, *places[log.ref], is_new=log.ref in changed)
        self._session.commit()

    def _save(self, log: KnownLog, run: str | None, offset: int, is_new: bool) -> None:
        if is_new or (log.run, log.step_offset) != (run, offset):
            path = shown_path(log.path)
            if run is None:
                self._summary.notes[_MISFIT.format(path)] += 1
            else:
                self._summary.runs_of_logs[run] += 1
            if offset:
                self._summary.notes[f"step N of the log {path} is step N{offset:+} of the dumps, by its rewards"] += 1
        if (log.run, log.step_offset) != (run, offset):
            log.run, log.step_offset = run, offset
            self._session.begin()
            save_log(self._db, log)

    def _run_with_dumps(self, log: KnownLog) -> tuple[str, Fit] | None:
        """The run that a log was given to, or lies in, or else is plainly the log of."""
        if log.named_run:
            return (log.named_run, self._fit(log, log.named_run)) if log.named_run in self._folders else None
        own = _own_folder(log.path)
        depths = {run: len(root) for run, roots in self._folders.items() for root in roots if _holds(root, log.path)}
        holders = [run for run, depth in depths.items() if depth == max(depths.values())]
        if holders:
            return self._best(log, holders)
        below = [run for run, roots in self._folders.items() if any(_holds(own, root) for root in roots)]
        namesakes = [run for run in self._folders if run in (os.path.basename(own), _stem(log.path))]
        if likely := namesakes or (below if len(below) == 1 else []):
            run, fit = self._best(log, likely)
            if fit.quality > Quality.MISFIT:
                return run, fit
        is_telling = len(set(self._reward(log).values())) > 2
        found = self._best(log, list(self._folders)) if self._folders and is_telling else None
        return found if found and found[1].quality is Quality.EXACT else None

    def _best(self, log: KnownLog, runs: list[str]) -> tuple[str, Fit]:
        run, fit = max(((run, self._fit(log, run)) for run in runs), key=lambda pair: pair[1].quality)
        return run, Fit(Quality.MISFIT) if len(runs) > 1 and fit.quality is Quality.UNKNOWN else fit

    def _among_dumps(self, run: str, fits: list[tuple[KnownLog, Fit]]) -> Iterator[tuple[int | None, _Place]]:
        """Attach the logs that fit best first, the newest among equals, and then each that doesn't contradict them."""
        attached: list[KnownLog] = []
        for log, fit in sorted(fits, key=lambda pair: (pair[1].quality, pair[0].ref), reverse=True):
            is_rival = fit.quality < Quality.EXACT and any(self._contradict(log, other) for other in attached)
            if fit.quality is Quality.MISFIT or is_rival:
                yield log.ref, (None, 0)
            else:
                attached.append(log)
                yield log.ref, (run, fit.offset)

    def _without_dumps(self, name: str, logs: list[KnownLog]) -> dict[int | None, _Place]:
        """Logs that contradict each other are experiments if their files' names differ, and else attempts."""
        attempts: list[list[KnownLog]] = []
        for log in logs:
            fitting = [own for own in attempts if not any(self._contradict(log, other) for other in own)]
            namesakes = [own for own in attempts if _stem(own[-1].path) == _stem(log.path)]
            if home := [own for own in namesakes[-1:] if own in fitting] if namesakes else fitting:
                home[-1].append(log)
            else:
                attempts.append([log])
        stems = [_stem(own[0].path) for own in attempts]
        places: dict[int | None, _Place] = {}
        for at, (stem, own) in enumerate(zip(stems, attempts, strict=True)):
            run = f"{name}/{current_name(stem)}" if stem and len(set(stems)) > 1 else name
            run = attempt_name(run, stems[: at + 1].count(stem)) if stem in stems[at + 1 :] else run
            places |= {log.ref: (run, 0) for log in own}
        return places

    def _contradict(self, *pair: KnownLog) -> bool:
        earlier, later = sorted(log.ref or 0 for log in pair)
        shared = set(self._names(earlier)) & set(self._names(later))
        names = [*names_by_meaning(shared).values(), *sorted(shared)][:_MOST_COMPARED]
        return any(contradict(self._series(earlier, name), self._series(later, name)) for name in names)

    def _fit(self, log: KnownLog, run: str) -> Fit:
        return fit_of(self._reward(log), self._dump_means(run))

    def _reward(self, log: KnownLog) -> MetricSeries:
        name = names_by_meaning(self._names(log.ref)).get("reward")
        return self._series(log.ref, name) if name else {}

    def _read_names(self, ref: int | None) -> list[str]:
        return names_in(self._db, [self._logs[ref]])

    def _read_series(self, ref: int | None, name: str) -> MetricSeries:
        return series_in(self._db, [self._logs[ref]], name)

    def _read_dump_means(self, run: str) -> dict[int, DumpMean]:
        means, summaries = {}, SummaryCache(self._db)
        for step in all_steps(self._db):
            if step.series == (run, "train") and step.number is not None:
                health = summaries.health(step.ref)
                if (mean := health.scores.mean) is not None:
                    units = health.groups.total() or health.scores.n
                    means[step.number] = DumpMean(mean, (health.scores.std or 0) / units**0.5)
        return means


def _holds(folder: str, path: str) -> bool:
    return (path + os.sep).startswith(os.path.join(folder, ""))


def _own_folder(path: str) -> str:
    """The folder of a log's experiment: the nearest whose name says more than what is in it."""
    if path == STDIN:
        return "stdin"
    folder = os.path.dirname(path)
    while (name := os.path.basename(folder)) and (_LOGGERS_FOLDER.fullmatch(name) or is_layout_folder(name)):
        folder = os.path.dirname(folder)
    return folder if name else os.path.dirname(path)


def _stem(path: str) -> str:
    """What tells a log from those of other experiments in its folder. The name of an event file only has its time."""
    if wandb := _WANDB_ID.search(path):
        return wandb[1]
    return "" if ".tfevents." in path else os.path.splitext(plain_name(path))[0]


def _free_name(folder: str, taken: Collection[str]) -> str:
    """A folder's name, with as many of those above it as it takes to be new."""
    parts = [current_name(part) for part in folder.split(os.sep) if part] or ["run"]
    names = ("/".join(parts[-count:]) for count in range(1, len(parts) + 1))
    return next((name for name in names if name not in taken), f"{'/'.join(parts)}/log")
