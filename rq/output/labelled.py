"""What `label` did, in sentences."""

from rq.core.report import Report, Row
from rq.core.wording import plural
from rq.output.terminal import Screen


def print_labelled(screen: Screen, report: Report) -> None:
    for row in report:
        screen.line(_what_was_done(row))
        if row["compared"]:
            screen.line(f"Against the score, of {plural(row['compared'], 'rollout')}:", "bold")
            for count, what, ids in (
                (row["scores_changed"], "have another score", row["score_ids"]),
                (row["signs_changed"], "have another sign of advantage", row["sign_ids"]),
            ):
                screen.line(f"{count:>7,} {what}")
                for rollout_id in ids[:3]:
                    screen.suggest_show(rollout_id, indent=6)


def _what_was_done(row: Row) -> str:
    if row["removed"]:
        return f"Took {row['name']} off {plural(row['removed'], 'rollout')}."
    clauses = [f"Set {row['name']} on {plural(row['labelled'], 'rollout')}" if row["labelled"] else "No label changed"]
    if row["skipped"]:
        clauses.append(f"{row['skipped']:,} had it already, and --again does those too")
    if row["failed"]:
        clauses.append(f"{row['failed']:,} failed")
    return "; ".join(clauses) + "."
