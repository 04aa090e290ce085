"""A row per group. The facts are the whole group's; a filter only chooses which groups."""

from rq.core.errors import QueryError
from rq.core.report import Report
from rq.query.selection import Selection

_COLUMNS = "run split step group_id prompt_id rollouts distinct_outputs score_mean score_std uniform".split()


def groups(selection: Selection, uniform: bool, mixed: bool) -> Report:
    if uniform and mixed:
        raise QueryError("a group is --uniform or --mixed, never both")
    conditions = ["g.step = ? AND NOT g.void"] + ["g.uniform"] * uniform + ["g.scored > 1 AND NOT g.uniform"] * mixed
    if not selection.filter.takes_whole_steps:
        conditions.append(f"g.ref IN (SELECT e.grp FROM entries AS e WHERE e.step = ?1 AND {selection.counted})")
    sql = (
        "SELECT g.id, CASE WHEN p.has_input THEN p.id END, g.rollouts, g.distinct_outputs, g.score_mean, g.score_std,"
        f" g.uniform FROM groups AS g LEFT JOIN prompts AS p ON p.ref = g.prompt WHERE {' AND '.join(conditions)}"
        " ORDER BY +g.ref"
    )
    report = Report(_COLUMNS)
    for step in selection.occupied_steps:
        for *facts, is_uniform in selection.db.execute(sql, [step.ref]):
            report.append(dict(zip(_COLUMNS, (*step[1:], *facts, bool(is_uniform)), strict=True)))
    if selection.occupied_steps and not report:
        kind = "uniform " if uniform else "mixed " if mixed else ""
        report.note(f"No {kind}groups here. A group is the rollouts of one prompt in one step; 'rq steps' counts them.")
    elif any(row["score_std"] is None for row in report):
        report.note("No score_std where a group has fewer than two scored rollouts.")
    return report
