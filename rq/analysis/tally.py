"""The commonest values of a field or of a regex capture, or a histogram of a continuous field."""

import math

from rq.core import jsontext
from rq.core.errors import QueryError
from rq.core.report import Report
from rq.query.fields.expressions import json_value
from rq.query.selection import Selection
from rq.store.record import temporary_name, temporary_refs

_MOST_LISTED_NUMBERS = 24
_BINS = 16
_NEVER_BINNED = ("step", "ground_truth")
_PLACES = {None: [], "run": ["run", "split"], "step": ["run", "split", "step"]}


def tally(
    selection: Selection, field: str | None, extract: str | None, by: str | None, bins: int | None, limit: int | None
) -> Report:
    if field and extract:
        raise QueryError("tally takes a FIELD or --extract, not both")
    if by not in _PLACES:
        raise QueryError(f"--by takes step or run, not {by}")
    db, table = selection.db, temporary_name()
    places = list(dict.fromkeys(step[1 : 1 + len(_PLACES[by])] for step in selection.steps))
    numbers, place_of = {place: number for number, place in enumerate(places)}, temporary_refs(db)
    db.executemany(
        f"INSERT INTO {place_of} VALUES (?, ?)",
        [(step.ref, numbers[step[1 : 1 + len(_PLACES[by])]]) for step in selection.steps],
    )
    place = f"(SELECT rank FROM {place_of} WHERE ref = e.step)" if by else "0"
    rows, value, kind = _captures(selection, extract) if extract else _values(selection, field or "score")
    db.execute(
        f"CREATE TEMP TABLE {table} AS SELECT {place} AS place, {value} AS value, {kind} AS kind, count(*) AS rollouts,"
        f" count(e.score) AS scored, total(e.score) AS total, min(+e.ref) AS example FROM {rows} GROUP BY 1, 2, 3"
    )
    width = None if extract else _bin_width(selection, table, field or "score", bins)
    source, order = table, "rollouts DESC, example"
    if width:
        # A nudge keeps 0.3 in the bin that starts at 0.3; the comparison makes CAST round down
        scaled = f"value / {width!r} + 1e-9"
        index = f"CAST({scaled} AS INTEGER) - ({scaled} < CAST({scaled} AS INTEGER))"
        source = (
            f"(SELECT place, CASE WHEN typeof(value) != 'text' THEN {index} END AS value, NULL AS kind,"
            " sum(rollouts) AS rollouts, sum(scored) AS scored, total(total) AS total, min(example) AS example"
            f" FROM {table} GROUP BY 1, 2)"
        )
        order = "value NULLS LAST"
    report = Report([*_PLACES[by], "value", *["value_below"] * bool(width), "rollouts", "score_mean", "example_id"])
    for number, found, found_kind, *statistics in db.execute(
        "SELECT place, value, kind, rollouts, total / scored, (SELECT id FROM entries WHERE ref = example)"
        f" FROM {source} ORDER BY place, {order} LIMIT {limit or -1}"
    ):
        shown = _edges(found, width) if width else [_typed(found, found_kind)]
        report.append(dict(zip(report.columns, (*places[int(number)], *shown, *statistics), strict=True)))
    report.left_out = db.value(f"SELECT count(*) FROM {source}") - len(report)
    if extract and not report and selection.count():
        report.note(
            f"The regex matched nothing in {'the prompts' if selection.filter.scope == 'input' else 'the outputs'}."
        )
    return report


def _values(selection: Selection, field: str) -> tuple[str, str, str]:
    """SQL for the rows, the value, and the JSON type of those values that SQLite has no type for."""
    names, kind = selection.names, "NULL"
    parts = names.json_parts(field)
    if parts and (names.kinds(field) & {"boolean", "list", "object"} or not parts[1]):
        json_type = json_value(*parts, function="json_type")
        kind = f"nullif(nullif(nullif({json_type}, 'integer'), 'real'), 'null')"
    value = json_value(*parts) if parts else names.value(field)
    return f"entries AS e WHERE {selection.counted_anywhere}", value, kind


def _typed(value: object, kind: str | None) -> object:
    if kind in ("array", "object"):
        return jsontext.loads(str(value))
    return kind == "true" if kind in ("true", "false") else value


def _bin_width(selection: Selection, table: str, field: str, bins: int | None) -> float | None:
    """A round width, if the field is continuous or bins were asked for."""
    distinct, low, high, texts = selection.db.execute(
        "SELECT count(DISTINCT number), min(number), max(number), total(is_text) FROM ("
        " SELECT CASE WHEN typeof(value) != 'text' THEN value END AS number,"
        f" typeof(value) = 'text' AND value NOT IN ('NaN', 'Infinity', '-Infinity') AS is_text FROM {table})"
    ).fetchone()
    if bins and texts:
        raise QueryError(f"--bins needs numbers, and {field} holds text")
    is_continuous = distinct > _MOST_LISTED_NUMBERS and not texts and field not in _NEVER_BINNED
    if bins == 0 or distinct < 2 or not (bins or is_continuous):
        return None
    rough = high / (bins or _BINS) - low / (bins or _BINS)
    if not 1e-300 < rough < 1e300:
        return None
    return next(
        width for base in (1, 2, 2.5, 5, 10) if (width := float(base * 10 ** math.floor(math.log10(rough)))) >= rough
    )


def _edges(index: int | None, width: float) -> list[float | None]:
    return [None, None] if index is None else [float(f"{edge * width:.15g}") for edge in (index, index + 1)]


def _captures(selection: Selection, regex: str) -> tuple[str, str, str]:
    from rq.query.text.extraction import captures

    table = temporary_name()
    selection.db.execute(f"CREATE TEMP TABLE {table} (ref INTEGER, value TEXT, PRIMARY KEY (ref, value)) WITHOUT ROWID")
    selection.db.executemany(
        f"INSERT OR IGNORE INTO {table} SELECT coalesce(lead, ref), ?2 FROM entries WHERE ref = ?1",
        captures(selection, regex),
    )
    return f"{table} AS found CROSS JOIN entries AS e ON e.ref = found.ref", "found.value", "NULL"
