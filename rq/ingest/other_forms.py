"""Count rollouts once where a script saved them in several formats, as results.json and results.csv."""

import re
from collections import defaultdict

from rq.store.files import KnownFile, rows_of_file
from rq.store.orphaned_labels import reattach
from rq.store.writer import Writer

_IN_A_FORMAT = re.compile(r"(.+)\.(?:jsonl?|[ct]sv|parquet)(?:\.gz|\.zst)?")


def drop_other_forms(writer: Writer, files: list[KnownFile]) -> None:
    """Remove the rows that an earlier file of the same stem has at the same place."""
    by_stem: defaultdict[str, list[KnownFile]] = defaultdict(list)
    for file in files:
        if named := _IN_A_FORMAT.fullmatch(file.path):
            by_stem[named[1]].append(file)
    for first, *others in by_stem.values():
        if others:
            originals = set(rows_of_file(writer.db, first).values())
            for other in others:
                if copies := [ref for ref, row in rows_of_file(writer.db, other).items() if row in originals]:
                    writer.remove_copies(copies, first)
                    other.copies += 1
                    reattach(writer.db, first)
