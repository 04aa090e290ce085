"""Split the run of one folder into several, where its records or its files are those of several runs or models."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import pairwise
from math import inf

from rq.core import jsontext
from rq.core.attempts import current_name
from rq.core.report import Row
from rq.core.values import dig
from rq.formats.cursor import load_cursor
from rq.formats.run_evidence import name_of_file, names_in
from rq.ingest.options import IngestOptions
from rq.ingest.run_names import folder_run
from rq.ingest.summary import Summary
from rq.store.files import (
    EXPORT_READER,
    KnownFile,
    entries_of_file,
    extras_of_file,
    has_twins,
    prompts_by_file,
    save_file,
    steps_of_files,
)
from rq.store.orphaned_labels import reattach
from rq.store.writer import Writer

_OVERRULE = "--run NAME keeps them together"
_FEWEST_SHARED_PROMPTS = 2  # With one, the files may be one for each episode
_TRUTHS_COMPARED, _FEWEST_DISTINCT_TRUTHS = 20, 5


class RunSplitter:
    """Moves rows from the run FOLDER to runs named FOLDER/NAME. Their ids and labels go with them."""

    def __init__(self, writer: Writer, summary: Summary, files: list[KnownFile], after: int) -> None:
        """`files` are those of one folder, and the entries after the ref `after` are new."""
        self._writer, self._db, self._summary, self._after = writer, writer.db, summary, after
        self._run = folder_run(files[0])
        self._files = [file for file in files if file.reader != EXPORT_READER]

    def split(self) -> None:
        unnamed = []
        for file in self._files:
            if key := (IngestOptions.load(file.options).mapping or {}).get("run"):
                self._move_rows(file, [key], _value_of(key))
            elif file.root is not None:
                unnamed.append(file)
        others = [file for file in unnamed if load_cursor(file.cursor).get("split_by") != "name"]
        if keys := _keys_that_tell_runs_apart(others):
            self._split_by_keys(others, keys)
        # A trainer that writes copies of its rollouts also names its own files
        of_one_run = [file for file in others if not (has_twins(self._db, file) or _keys_that_tell_runs_apart([file]))]
        was_split_by_names = len(others) < len(unnamed)
        if of_one_run and (was_split_by_names or self._are_the_same_prompts(of_one_run)):
            self._split_by_names(of_one_run)

    def _split_by_keys(self, files: list[KnownFile], keys: list[str]) -> None:
        for file in files:
            self._move_rows(file, keys, lambda extra: "/".join(filter(None, names_in(extra, keys).values())))
        self._summary.notes[f"the records differ in '{', '.join(keys)}', so they are several runs; {_OVERRULE}"] += 1

    def _split_by_names(self, files: list[KnownFile]) -> None:
        for file in files:
            name = name_of_file(file.name)
            self._move(entries_of_file(self._db, file), file, name)
            self._settle(file, name, "name")
        self._summary.notes[f"files answer the same prompts under other names, so each is a run; {_OVERRULE}"] += 1

    def _move_rows(self, file: KnownFile, keys: list[str], name_of: Callable[[Row], str]) -> None:
        is_under_way = load_cursor(file.cursor).get("split_by") == keys
        by_name: defaultdict[str, list[int]] = defaultdict(list)
        for ref, extra in extras_of_file(self._db, file, self._after if is_under_way else 0):
            by_name[name_of(jsontext.loads(extra))].append(ref)
        for name, refs in by_name.items():
            self._move(refs, file, name)
        if by_name:
            is_one_run = len(by_name) == 1 and (not is_under_way or file.run == self._run_named(*by_name))
            self._settle(file, next(iter(by_name)) if is_one_run else "", keys)

    def _move(self, refs: list[int], file: KnownFile, name: str) -> None:
        run = self._run_named(name)
        moved = self._writer.move(refs, file, run)
        reattach(self._db, file)  # An export that gave way may have had labels
        self._summary.steps.subtract(moved)
        for (_, split, step), count in moved.items():
            self._summary.steps[run, split, step] += count

    def _settle(self, file: KnownFile, name: str, split_by: str | list[str]) -> None:
        """Record how a file was split, and the run that its later rows go to first."""
        file.run = self._run_named(name)
        file.cursor = jsontext.dumps(load_cursor(file.cursor) | {"folder_run": self._run, "split_by": split_by})
        save_file(self._db, file)

    def _run_named(self, name: str) -> str:
        printable = "".join(filter(str.isprintable, name)).strip()
        return f"{self._run}/{current_name(printable)}" if printable else self._run

    def _are_the_same_prompts(self, files: list[KnownFile]) -> bool:
        """Whether files of different names answer the same prompts, in a step that has new rows."""
        names = {file.ref: name_of_file(file.name) for file in files}
        if len(set(names.values())) < 2:
            return False
        for step in steps_of_files(self._db, files, self._after):
            answered: defaultdict[str, dict[str, str | None]] = defaultdict(dict)
            for file, prompt, truth in prompts_by_file(self._db, step):
                if file in names:
                    answered[names[file]][prompt] = truth
            if _share_prompts(answered) or _share_truths(answered.values()):
                return True
        return False


def _value_of(key: str) -> Callable[[Row], str]:
    return lambda extra: "" if (value := dig(extra, key)) is None else jsontext.as_text(value)


def _keys_that_tell_runs_apart(files: list[KnownFile]) -> list[str]:
    """Return the keys in which records of the same steps differ, or just one if that tells them all apart."""
    spans: dict[str, tuple[float, float]] = {}
    for file in files:
        if (seen := load_cursor(file.cursor).get("run_names", {})) is None:
            return []
        for names, steps in seen.items():
            first, last = steps or (-inf, inf)
            earlier_first, earlier_last = spans.get(names, (first, last))
            spans[names] = min(first, earlier_first), max(last, earlier_last)
    if not any(later[0] <= earlier[1] for earlier, later in pairwise(sorted(spans.values()))):
        return []  # One name follows another, as a checkpoint's does
    named: list[dict[str, str]] = list(map(jsontext.loads, spans))
    values = {key: {names[key] for names in named if key in names} for names in named for key in names}
    differing = [key for key in values if len(values[key]) > 1]
    return next(([key] for key in differing if len(values[key]) == len(named)), differing)


def _share_prompts(answered: dict[str, dict[str, str | None]]) -> bool:
    """Whether some name has half of its prompts or more in common with a name that has at least as many."""
    first_to_answer: dict[str, str] = {}
    for name, prompts in sorted(answered.items(), key=lambda item: -len(item[1])):
        shared = Counter(first_to_answer.setdefault(prompt, name) for prompt in prompts)
        del shared[name]
        if max(shared.values(), default=0) >= max(_FEWEST_SHARED_PROMPTS, len(prompts) / 2):
            return True
    return False


def _share_truths(answered: Iterable[dict[str, str | None]]) -> bool:
    """Whether two names have the same ground truths in the same order, as two models with their own templates do."""
    openings = [tuple(prompts.values())[:_TRUTHS_COMPARED] for prompts in answered]
    telling = [truths for truths in openings if len(set(truths)) >= _FEWEST_DISTINCT_TRUTHS]
    return len(set(telling)) < len(telling)
