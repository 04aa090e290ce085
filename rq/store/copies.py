"""Decide which new rows are copies of stored ones, and which stored rows a better copy replaces."""

from collections.abc import Callable
from typing import NamedTuple

from rq.core.attempts import current_name, is_earlier_attempt, run_behind
from rq.store.connection import Connection
from rq.store.files import EXPORT_READER, KnownFile
from rq.store.packed_rows import Membership, PackedRows
from rq.store.sql import IN_LIST, as_list

StepOf = Callable[[Membership], int]

_IS_EXPORTED = f"(SELECT reader FROM files WHERE ref = e.file) = '{EXPORT_READER}'"
_IN_SAME_SERIES = "(SELECT run, split FROM steps WHERE ref = e.step) = (SELECT run, split FROM steps WHERE ref = ?1)"


class CopyDecision(NamedTuple):
    """For each new row, whether it is kept; and the stored entries to remove in their favour."""

    are_kept: list[bool]
    outranked: list[int]  # Stored entries


def compare_with_twins(db: Connection, file: KnownFile, rows: PackedRows, step_of: StepOf) -> CopyDecision:
    """Keep the best of the copies that a trainer wrote of one rollout.

    Such copies share a `twin` key, and the highest `twin_rank` wins. Repeats within one file and rank are not copies.
    """
    twins = list(zip(rows.column("twin"), rows.column("twin_rank"), rows.member_of, strict=True))
    best = {twin: rank for twin, rank, _ in sorted(twins, key=lambda row: row[1] or 0)}
    decision = CopyDecision([], [])
    in_reach = f"(step = ?1 OR (twin_rank != ?4 AND {_IN_SAME_SERIES}))" if rows.twins_cross_steps else "step = ?1"
    for twin, rank, number in twins:
        copies = db.execute(
            "SELECT ref, twin_rank FROM entries AS e INDEXED BY entries_by_twin"
            f" WHERE twin = ?2 AND {in_reach} AND (file != ?3 OR twin_rank != ?4)",
            [step_of(rows.memberships[number]), twin, file.ref, rank],
        ).fetchall()
        is_kept = twin is None or (rank == best[twin] and all(other < rank for _, other in copies))
        decision.are_kept.append(is_kept)
        if is_kept:
            decision.outranked.extend(ref for ref, _ in copies)
    return decision


def repeated_among(db: Connection, moved: list[int]) -> list[int]:
    """Return those of these entries that have a copy, as good and from another file, in the step they have moved to."""
    better = "twin = e.twin AND step = e.step AND twin_rank >= e.twin_rank AND file != e.file"
    sql = f"SELECT ref FROM entries AS e WHERE ref {IN_LIST} AND twin NOTNULL AND EXISTS (SELECT 1 FROM entries"
    return db.column(f"{sql} INDEXED BY entries_by_twin WHERE {better})", as_list(moved))


def has_exports(db: Connection) -> bool:
    return bool(db.value("SELECT 1 FROM files WHERE reader = ?", EXPORT_READER))


def compare_with_exports(db: Connection, file: KnownFile, rows: PackedRows, step_of: StepOf) -> CopyDecision:
    """Keep rq's own exports from doubling a run.

    An exported row is dropped if the run has its original. If the export was read first, the original replaces it.
    """
    is_export = file.reader == EXPORT_READER
    source_ids = rows.source_ids or [None] * len(rows.member_of)
    decision = CopyDecision([], [])
    for number, output, source_id in zip(rows.member_of, rows.column("output_hash"), source_ids, strict=True):
        membership = rows.memberships[number]
        counterparts = db.column(
            "SELECT e.ref FROM prompts AS p CROSS JOIN entries AS e ON e.prompt = p.ref"
            f" WHERE p.id = ? AND +e.step = ? AND e.output_hash IS ? AND ({_IS_EXPORTED}) != ?",
            *(membership.prompt_key, step_of(membership), output, is_export),
        )
        is_stored = source_id is not None and _is_in_run(db, source_id, membership.run or file.run)
        decision.are_kept.append(not (is_stored or (is_export and counterparts)))
        if not is_export:
            decision.outranked.extend(counterparts)
    return decision


def exports_of(db: Connection, originals: list[int]) -> list[int]:
    """Return the exported rows that repeat these entries in their own steps."""
    return db.column(
        "SELECT e.ref FROM entries AS own CROSS JOIN entries AS e ON e.prompt = own.prompt AND +e.step = own.step"
        f" WHERE own.ref {IN_LIST} AND e.output_hash IS own.output_hash AND {_IS_EXPORTED}",
        as_list(originals),
    )


def _is_in_run(db: Connection, rollout_id: str, run: str) -> bool:
    sql = f"SELECT s.run, {_IS_EXPORTED} FROM entries AS e JOIN steps AS s ON s.ref = e.step WHERE e.id = ?"
    for stored_run, is_exported in db.execute(sql, [rollout_id]):
        is_replaced_export = is_exported and is_earlier_attempt(stored_run)
        return run in (run_behind(stored_run), current_name(stored_run)) and not is_replaced_export
    return False
