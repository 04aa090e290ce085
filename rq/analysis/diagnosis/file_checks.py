"""Detectors of what went wrong while the files were read."""

from collections.abc import Iterator

from rq.analysis.diagnosis.finding import Finding, Rank
from rq.analysis.diagnosis.run_summaries import RunSummaries
from rq.store.files import Problems, problems_in, total_in_files

_COUNTERS = {
    "unfinished": "the file ends mid-record: it is still being written, or its writer crashed",
    "filler": "rows that only pad a batch were left out",
}
_REPLACED = "bytes that aren't UTF-8, or a lone surrogate, became U+FFFD"


def problems_in_files(run: RunSummaries) -> Iterator[Finding]:
    """Records that were rejected or altered, and the doubts that a reader had about its own guesses."""
    doubts: dict[tuple[str, str], list[str]] = {}
    for problems in problems_in(run.db, *run.series):
        total, place = problems.total, f"{problems.path}:{problems.first_lines[0]}"
        if problems.kind == "rejected":
            detail = problems.first_detail + _other_lines(problems)
            yield run.fault("rejected", total, detail, place, run.rank_by_share(total, 0.01))
        elif problems.kind == "replaced":
            yield run.fault("replaced_characters", total, _REPLACED + _other_lines(problems), place)
        else:
            doubts.setdefault((problems.kind, problems.first_detail), []).append(problems.path)
    for (kind, detail), paths in doubts.items():
        yield run.fault(kind, len(paths), detail, paths[0], Rank.DOUBT)


def rows_left_out(run: RunSummaries) -> Iterator[Finding]:
    for kind, detail in _COUNTERS.items():
        total, path = total_in_files(run.db, *run.series, counter=kind)
        if total:
            yield run.fault(kind, total, detail, path)


def _other_lines(problems: Problems) -> str:
    others = problems.first_lines[1:]
    listed = f"; also at {'lines' if len(others) > 1 else 'line'} {', '.join(map(str, others))}" if others else ""
    return listed + ("..." if problems.total > len(problems.first_lines) else "")
