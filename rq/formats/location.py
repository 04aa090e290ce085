"""What a file's path says of its run, split and step."""

import os
import re
from typing import NamedTuple

from rq.core.values import as_integer
from rq.formats.layout import Layout
from rq.formats.source import Source, plain_name

_SINGULAR = (
    "train val valid validation eval test rollout dump dumped data result output log generation completion trajectory"
    " buffer global step all effective file media table"
).split()
_LAYOUT_WORDS = frozenset({*_SINGULAR, *(f"{word}s" for word in _SINGULAR), "trajectories"})
_SPLITS = {"train": "train"} | dict.fromkeys(("val", "valid", "validation", "eval"), "val")
_TRAINING_WORDS = frozenset({"rollout", "completion"})
_HASH = re.compile(r"[0-9a-f]{7,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)
_STEP_WORD = re.compile(
    r"(?<![^\W_])(?:global[_-]?step|step|checkpoint|ckpt|iteration|iter)[_-]?([0-9]+)(?![^\W_])", re.IGNORECASE
)
_NUMBERED_FILE = re.compile(r"/(\d+)(?:_rollout)?\.[^/]*$")
_FARTHEST_STEP_FOLDER = 4


class Location(NamedTuple):
    """The run and split that a path suggests, before other runs are considered."""

    name: str
    split: str
    root: str  # The folder that the run is named after
    home: str  # The file's folder, with what changes from step to step as *


class PathStep(NamedTuple):
    number: int
    before: str  # The path on either side of the number
    after: str
    is_writers_own: bool


def step_in_path(path: str, layout: Layout) -> PathStep | None:
    """Find a step in a path, by the layout's own pattern or else by a name such as step_5 or 5.jsonl."""
    for pattern in layout.step_in_path:
        if matches := list(re.finditer(pattern, path)):
            return _path_step(matches[-1], is_writers_own=True)
    folder = step_folder(path, layout)
    signs = (
        _STEP_WORD.search(path, path.rfind(os.sep) + 1),
        folder if folder and _is_whole_name(folder) else None,
        _NUMBERED_FILE.search(path) if layout.files_are_numbered else None,
        folder,
    )
    return next((_path_step(sign, is_writers_own=False) for sign in signs if sign), None)


def step_in_name(name: object) -> int | None:
    """Find a step in a model's name, such as out/checkpoint-80."""
    numbers = _STEP_WORD.findall(name) if isinstance(name, str) else []
    return as_integer(numbers[-1]) if numbers else None


def step_folder(path: str, layout: Layout) -> re.Match[str] | None:
    """Find a folder such as checkpoint-80, or a step within the name of the run's own folder, such as sft-step_80."""
    end, is_above_the_run = path.rfind(os.sep), False
    if _is_in_rollout_folder(path, layout):  # It is named after a task, which may be called anything
        end = path.rfind(os.sep, 0, end)
    for _ in range(_FARTHEST_STEP_FOLDER):
        start = path.rfind(os.sep, 0, max(end, 0)) + 1
        version = layout.version_in_folder
        found = (version and re.compile(version).search(path, start, end)) or _STEP_WORD.search(path, start, end)
        if found and (_is_whole_name(found) or not is_above_the_run):
            return found
        is_above_the_run |= not is_layout_folder(path[start:end])
        end = start - 1
    return None


def location_of(path: str, layout: Layout, folder_is_step: bool = False) -> Location:
    """Work out a file's run and split from its path.

    A number in a folder's name may be part of an experiment's name, so it is left out only if `folder_is_step`.
    """
    path = layout.counts_as(path) if layout.counts_as else path
    *folders, file = path.split(os.sep)
    if _is_in_rollout_folder(path, layout) and len(folders) > 2:
        folders.pop()
    home = re.sub(rf"(?<=/)(?:{layout.own_folders})(?=/|$)", "*", os.sep.join(folders)).split(os.sep)
    if folder_is_step and (found := step_folder(path, layout)):
        at = path.count(os.sep, 0, found.start())
        home[at] = home[at].replace(found[0], "*")
    nearest_first = range(len(folders) - 1, 0, -1)
    depth = next(
        (at for at in nearest_first if layout.folder_is_run or not is_layout_folder(home[at])), len(folders) - 1
    )
    own = folders[depth] if home[depth] == "*" else home[depth]
    name = re.sub(r"[-_.]?\*", "", own).strip("-_.") if own != folders[depth] else own or "run"
    if _HASH.fullmatch(name) and depth > 1:
        name = f"{folders[depth - 1]}/{name}"
    split = layout.split or _split_of([*folders, plain_name(file)], depth, layout)
    if layout.run_in_name and (named := re.match(layout.run_in_name, file)):
        home.append(named[1])
    return Location(name, split, os.sep.join([*folders[:depth], own]), os.sep.join(home))


def give_own_run(source: Source, *names: str, path: str | None = None) -> None:
    """Make a file a run of this name if others lie beside it, for writers that save a whole evaluation in each file.

    `path` is that of the whole, if the file is only a shard of it.
    """
    if "own_run" not in source.cursor:
        path = path or source.path
        own = os.path.splitext(plain_name(path))[0]
        with os.scandir(os.path.dirname(path)) as files:
            others = (os.path.splitext(file.name) for file in files)
            is_alone = not any(stem != own and suffix in (".json", ".eval", ".shards") for stem, suffix in others)
        is_a_step = _STEP_WORD.search(source.name) or _NUMBERED_FILE.search(source.path)
        source.cursor["own_run"] = None if is_alone or is_a_step else "/".join(filter(None, names))


def _is_in_rollout_folder(path: str, layout: Layout) -> bool:
    folder = os.path.basename(os.path.dirname(path))
    return bool(layout.is_rollout_folder and layout.is_rollout_folder(folder, Source(path).stem))


def is_layout_folder(name: str) -> bool:
    """Whether a folder's name only says what is in it, as val_dump does, and so names no experiment."""
    return _LAYOUT_WORDS.issuperset(_words(name))


def _split_of(parts: list[str], depth: int, layout: Layout) -> str:
    """Take the split from the word nearest to the file: below the run's folder, in its name, or just above it."""
    below = [word.removesuffix("s") for part in parts[depth + 1 :] for word in _words(part)]
    in_name = [word.removesuffix("s") for word in _words(parts[depth])]
    if layout.is_trainer and _TRAINING_WORDS.intersection(below):
        return _nearest_split(below) or "train"
    if layout.is_trainer:  # As in exp_val or val_exp, but not grpo-eval-every5
        inner = [at for at, word in enumerate(in_name) if word not in _LAYOUT_WORDS]
        in_name = in_name[: inner[0]] + in_name[inner[-1] :] if inner else in_name
    above: list[str] = []
    for distance, folder in enumerate(reversed(parts[max(0, depth - 2) : depth]), 1):
        # Two levels up it takes a name such as val_dump: a bare eval may hold anything
        if is_layout_folder(folder) and len(_words(folder)) >= distance and not above:
            above = [word.removesuffix("s") for word in _words(folder)]
    return _nearest_split([*above, *in_name, *below]) or "train"


def _nearest_split(words: list[str]) -> str | None:
    return next((_SPLITS[word] for word in reversed(words) if word in _SPLITS), None)


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())


def _is_whole_name(found: re.Match[str]) -> bool:
    return found.string[found.start() - 1] == found.string[found.end()] == os.sep


def _path_step(found: re.Match[str], is_writers_own: bool) -> PathStep | None:
    number, path = as_integer(found[1]), found.string
    return None if number is None else PathStep(number, path[: found.start(1)], path[found.end(1) :], is_writers_own)
