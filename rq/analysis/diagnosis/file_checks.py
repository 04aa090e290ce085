"""What went wrong while the files were read."""

from collections.abc import Iterator

from rq.analysis.diagnosis.run_summaries import Finding
from rq.query.steps import Series
from rq.store.connection import Connection
from rq.store.files import Problems, problems_in, total_in_files

_COUNTERS = {
    "unfinished": "the file ends mid-record: it is still being written, or its writer crashed",
    "filler": "rows that only pad a batch were left out",
}


def findings(db: Connection, series: Series) -> Iterator[Finding]:
    doubts: dict[tuple[str, str], list[str]] = {}
    for problems in problems_in(db, *series):
        if problems.kind in ("rejected", "replaced"):
            yield _finding(problems)
        else:
            doubts.setdefault((problems.kind, problems.first_detail), []).append(problems.path)
    for (kind, detail), paths in doubts.items():
        yield Finding(kind, len(paths), detail, paths[0])
    for kind, detail in _COUNTERS.items():
        total, path = total_in_files(db, *series, counter=kind)
        if total:
            yield Finding(kind, total, detail, path)


def _finding(problems: Problems) -> Finding:
    kind, detail = "replaced_characters", "bytes that aren't UTF-8, or a lone surrogate, became U+FFFD"
    if problems.kind == "rejected":
        kind, detail = "rejected", problems.first_detail
    first, *others = problems.first_lines
    if others:
        detail += f"; also at {'lines' if len(others) > 1 else 'line'} {', '.join(map(str, others))}"
    if problems.total > len(problems.first_lines):
        detail += "..."
    return Finding(kind, problems.total, detail, f"{problems.path}:{first}")
