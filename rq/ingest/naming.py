"""Name a file's run and split after its folders, so that two experiments never merge by accident."""

import os
import re
from collections import defaultdict
from itertools import count, takewhile
from operator import eq
from typing import NamedTuple

from rq.formats.layout import Layout
from rq.formats.source import plain_name
from rq.store.attempts import current_name
from rq.store.connection import Connection
from rq.store.files import claims

_SINGULAR = (
    "train val valid validation eval test rollout dump dumped data result output log generation completion trajectory"
    " buffer global step all effective file media table"
).split()
_LAYOUT_WORDS = frozenset({*_SINGULAR, *(f"{word}s" for word in _SINGULAR), "trajectories"})
_SPLITS = {"train": "train"} | dict.fromkeys(("val", "valid", "validation", "eval"), "val")
_HASH = re.compile(r"[0-9a-f]{7,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}", re.IGNORECASE)


class Location(NamedTuple):
    """What a path says, before other runs are considered."""

    name: str
    split: str
    root: str  # The folder that the run is named after
    home: str  # The file's folder, with the writer's own step folders as *


def _words(name: str) -> list[str]:
    return re.findall(r"[^\W\d_]+", name.lower())


def location_of(path: str, layout: Layout) -> Location:
    *folders, file = path.split(os.sep)
    home = _parts(re.sub(rf"(?<=/)(?:{layout.own_folders})(?=/|$)", "*", os.sep.join(folders)))
    nearest_first = range(len(folders) - 1, 0, -1)
    depth = next((at for at in nearest_first if not _LAYOUT_WORDS.issuperset(_words(home[at]))), len(folders) - 1)
    name = folders[depth] or "run"
    if _HASH.fullmatch(name) and depth > 1:
        name = f"{folders[depth - 1]}/{name}"
    words = [word.removesuffix("s") for part in (*folders[depth:], plain_name(file)) for word in _words(part)]
    split = layout.split or next((_SPLITS[word] for word in reversed(words) if word in _SPLITS), "train")
    if layout.run_in_name and (named := re.match(layout.run_in_name, file)):
        home.append(named[1])
    return Location(current_name(name), split, os.sep.join(folders[: depth + 1]), os.sep.join(home))


class RunNames:
    def __init__(self, db: Connection) -> None:
        self._homes: defaultdict[str, dict[tuple[str, str], str]] = defaultdict(dict)  # root -> (home, split) -> run
        self._holders: defaultdict[str, dict[str, str]] = defaultdict(dict)  # run -> split -> home
        for run, split, root, home in claims(db):
            self.claim(run, split, root, home)

    def claim(self, run: str, split: str, root: str | None, home: str) -> None:
        self._holders[run].setdefault(split, home)
        if root is not None:
            self._homes[root].setdefault((home, split), run)

    def choose(self, location: Location) -> str:
        relatives = self._homes[location.root]
        if (location.home, location.split) in relatives:
            return relatives[location.home, location.split]
        name = location.name
        if relatives:  # Join the closest folder under the same root, as validation_data joins rollout_data
            closest = max(relatives, key=lambda known: _shared_depth(known[0], location.home))
            if location.split not in self._holders[relatives[closest]]:
                return relatives[closest]
            name = min(relatives.values(), key=len)
        while (holders := self._holders.get(name)) and not _may_join(holders, location):
            grown = _grown(name, location, holders.get(location.split) or next(iter(holders.values())))
            name = grown or next(f"{name}-{n}" for n in count(2) if f"{name}-{n}" not in self._holders)
        return name


def _may_join(holders: dict[str, str], location: Location) -> bool:
    """A run that was named by hand, for this folder or for another split under the same root, is no stranger."""
    if location.split in holders:
        return holders[location.split] == location.home
    return all((home + os.sep).startswith(location.root + os.sep) for home in holders.values())


def _shared_depth(first: str, second: str) -> int:
    return len(list(takewhile(bool, map(eq, _parts(first), _parts(second)))))


def _parts(path: str) -> list[str]:
    return path.split(os.sep)


def _grown(name: str, location: Location, other_home: str) -> str | None:
    """The name with the folder that tells this home from the other: behind if it lies below the root, else in front."""
    own, other, depth = _parts(location.home), _parts(other_home), len(_parts(location.root))
    usable = [at for at, part in enumerate(own) if part not in ("", "*", *name.split("/"))]
    if own[:depth] == other[:depth]:
        below = [own[at] for at in usable if at >= depth and own[at : at + 1] != other[at : at + 1]]
        return f"{name}/{current_name(below[0])}" if below else None
    above = [at for at in reversed(usable) if at < depth]
    telling = [at for at in above if own[at] not in other] or above
    return f"{current_name(own[telling[0]])}/{name}" if telling else None
