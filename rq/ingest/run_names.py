"""Name a file's run and split after its folders, so that two experiments never merge by accident."""

import os
from collections import defaultdict
from itertools import count, takewhile
from operator import eq

from rq.core.attempts import current_name
from rq.formats.cursor import load_cursor
from rq.formats.location import Location, is_layout_folder, location_of
from rq.formats.registry import LAYOUTS
from rq.ingest.options import IngestOptions
from rq.store.connection import Connection
from rq.store.files import STDIN, KnownFile, first_files_of_runs


def location_of_file(file: KnownFile, path: str) -> Location:
    """Return the run and split that a known file would have at this path."""
    layout = LAYOUTS[file.reader]
    if path == STDIN:
        return Location("stdin", layout.split or "train", STDIN, STDIN)
    cursor = load_cursor(file.cursor)
    location = location_of(path, layout, cursor.get("folder_is_step", False))
    if own := cursor.get("own_run"):
        home = os.path.join(location.home, own)
        location = Location(own, location.split, home, home)
    return location._replace(name=current_name(location.name))


def folder_run(file: KnownFile) -> str:
    """Return the run that a file has from its folder, before any split into several."""
    return load_cursor(file.cursor).get("folder_run", file.run)


def _is_outdated(known: KnownFile) -> bool:
    return known.reader_version != LAYOUTS[known.reader].version


def _was_misplaced(known: KnownFile, location: Location) -> bool:
    """Whether an earlier release read the same path as another run or split."""
    split = IngestOptions.load(known.options).split or location.split
    return _is_outdated(known) and (known.split, known.home) != (split, location.home)


class RunNames:
    def __init__(self, db: Connection) -> None:
        self._runs_by_root: defaultdict[str, dict[tuple[str, str], str]] = defaultdict(dict)  # By home and split
        self._homes_by_run: defaultdict[str, dict[str, str]] = defaultdict(dict)  # run -> split -> home
        files = first_files_of_runs(db)
        to_read_again = [file for file in files if _is_outdated(file) and os.path.exists(file.path)]
        misplaced = [file for file in to_read_again if _was_misplaced(file, location_of_file(file, file.path))]
        # The other split of a misplaced folder had to make way for it, so that is named afresh too
        self._homes_to_rename = {
            file.home
            for file in to_read_again
            if any(file.root == other.root or _are_mirrors(file.home, other.home) for other in misplaced)
        }
        for file in files:
            if not (file.home in self._homes_to_rename and _is_outdated(file)):
                self.claim(folder_run(file), file.split, file.root, file.home)

    def keeps_run_and_split(self, known: KnownFile, location: Location) -> bool:
        """Whether a file that is read again stays in its run and split, as it does unless those were wrong."""
        if not known.run:
            return False
        return not (_was_misplaced(known, location) or (_is_outdated(known) and known.home in self._homes_to_rename))

    def claim(self, run: str, split: str, root: str | None, home: str) -> None:
        self._homes_by_run[run].setdefault(split, home)
        if root is not None:
            self._runs_by_root[root].setdefault((home, split), run)

    def choose(self, location: Location) -> str:
        relatives = self._runs_by_root[location.root]
        if (location.home, location.split) in relatives:
            return relatives[location.home, location.split]
        for run, homes in self._homes_by_run.items():
            if location.split not in homes and any(_are_mirrors(home, location.home) for home in homes.values()):
                return run
        name = location.name
        if relatives:  # Join the closest folder under the same root, as validation_data joins rollout_data
            closest = max(relatives, key=lambda known: _shared_depth(known[0], location.home))
            if location.split not in self._homes_by_run[relatives[closest]]:
                return relatives[closest]
            name = min(relatives.values(), key=len)
        while (homes_by_split := self._homes_by_run.get(name)) and not _may_join(homes_by_split, location):
            longer = _longer_name(
                name, location, homes_by_split.get(location.split) or next(iter(homes_by_split.values()))
            )
            name = longer or next(f"{name}-{n}" for n in count(2) if f"{name}-{n}" not in self._homes_by_run)
        return name


def _may_join(homes_by_split: dict[str, str], location: Location) -> bool:
    """Whether a folder may join a run: one that has this folder already, or another split under the same root."""
    if location.split in homes_by_split:
        return homes_by_split[location.split] == location.home
    return all((home + os.sep).startswith(location.root + os.sep) for home in homes_by_split.values())


def _are_mirrors(first: str, second: str) -> bool:
    """Whether two folders differ only in a folder above the run, as rollout_dump/exp and val_dump/exp do."""
    own, other = _parts(first), _parts(second)
    different = [at for at, pair in enumerate(zip(own, other, strict=False)) if len(set(pair)) > 1]
    if len(own) != len(other) or len(different) != 1:
        return False
    [at] = different
    names = own[at], other[at]
    is_above_a_run = not all(map(is_layout_folder, own[at + 1 :]))
    return is_above_a_run and all(is_layout_folder(name) and any(map(str.isalpha, name)) for name in names)


def _shared_depth(first: str, second: str) -> int:
    return len(list(takewhile(bool, map(eq, _parts(first), _parts(second)))))


def _parts(path: str) -> list[str]:
    return path.split(os.sep)


def _longer_name(name: str, location: Location, other_home: str) -> str | None:
    """Add to a run's name the folder that tells it from another run: behind if below the root, else in front."""
    own, other, depth = _parts(location.home), _parts(other_home), len(_parts(location.root))
    usable = [at for at, part in enumerate(own) if part not in ("", *name.split("/")) and "*" not in part]
    if own[:depth] == other[:depth]:
        below = [own[at] for at in usable if at >= depth and own[at : at + 1] != other[at : at + 1]]
        return f"{name}/{current_name(below[0])}" if below else None
    above = [at for at in reversed(usable) if at < depth]
    distinctive = [at for at in above if own[at] not in other] or above
    return f"{current_name(own[distinctive[0]])}/{name}" if distinctive else None
