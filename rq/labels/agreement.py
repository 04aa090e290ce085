"""How well one label agrees with another, such as a judge's with those made by reading."""

from rq.core.report import Kind, Report
from rq.core.values import as_number
from rq.core.wording import plural
from rq.labels.request import LabelJob
from rq.query.columns import ENTRY, ID

_KINDS = {
    "name": Kind.TEXT,
    "other": Kind.TEXT,
    "compared": Kind.INTEGER,
    **dict.fromkeys(("agreement", "precision", "recall"), Kind.SHARE),
    "disagreement_ids": Kind.JSON,
}
_TRUTHS = {"yes": 1, "true": 1, "no": 0, "false": 0}


def agreement(job: LabelJob, name: str, other: str) -> Report:
    """Compare two fields where both are set. `other` is taken as true."""
    with job.runner.select(job.chosen) as selection:
        values = [selection.rows.field(own, "--against").sql for own in (name, other)]
        both = " AND ".join(f"{value} NOTNULL" for value in values)
        rows = [(id, _plain(a), _plain(b)) for id, a, b in selection.aggregate([], [ID, *values], both, [ENTRY])]
    report, differing = Report(_KINDS), [id for id, said, true in rows if said != true]
    if not rows:
        report.note(f"No rollout here has both {name} and {other}.")
        return report
    precision = recall = None
    if all(said in (0, 1) and true in (0, 1) for _, said, true in rows):
        hits = sum(said == true == 1 for _, said, true in rows)
        precision = _share(hits, sum(said == 1 for _, said, _ in rows))
        recall = _share(hits, sum(true == 1 for _, _, true in rows))
    else:
        report.note("No precision or recall, since the values are not all yes or no.")
    if len({true for _, _, true in rows}) == 1:
        report.note(f"{other} is the same for all {plural(len(rows), 'rollout')}, so this tells little.")
    report.append(report.row(name, other, len(rows), 1 - len(differing) / len(rows), precision, recall, differing))
    return report


def _plain(value: object) -> object:
    """Let 1, "1", true and "yes" be equal, and texts that differ only in case."""
    if (number := as_number(value)) is not None:
        return number
    text = str(value).strip().casefold()
    return _TRUTHS.get(text, text)


def _share(part: int, whole: int) -> float | None:
    return part / whole if whole else None
