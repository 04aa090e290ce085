"""Bring a database to the current format, all at once or not at all."""

import re
from contextlib import suppress
from pathlib import Path

import orjson
import sqlite_utils

from rq.conversation.answer_matching import answer_matches
from rq.conversation.answers import final_answer
from rq.conversation.cutting import Conversation
from rq.conversation.measures import measure
from rq.conversation.parts import FOREIGN, Known, packed, unpacked
from rq.core.paths import is_folder
from rq.store.connection import APPLICATION_ID, FORMAT, Connection, format_of, sql_folder
from rq.store.files import current_files
from rq.store.groups import summarise_groups
from rq.store.opening import outputs_of
from rq.store.orphaned_labels import reclaim
from rq.store.record import COLUMNS
from rq.store.sql import IN_LIST, as_list, chunked
from rq.store.volumes import VolumeError

_PAGE_SIZE = 8192


def migrate(db: Connection) -> None:
    """Apply the scripts in sql/migrations that this database has not had. An empty file gets them all."""
    migrations = sqlite_utils.Migrations("rq")
    for script in sorted(Path(sql_folder("migrations")).glob("*.sql")):
        _register(migrations, db, script)
    format_found = format_of(db)
    db.execute(f"PRAGMA page_size = {_PAGE_SIZE}")  # Only an empty file takes it
    db.create_function("rq_measures", 2, _measures_as_json, deterministic=True)
    db.create_function("rq_parts_of", 2, _packed_parts, deterministic=True)
    database = sqlite_utils.Database(db, execute_plugins=False)
    with database.atomic():
        db.execute("CREATE TEMP TABLE changed_groups (ref INTEGER)")  # For a script that changes scores to fill
        migrations.apply(database)
        summarise_groups(db, set(db.column("SELECT ref FROM changed_groups")), set(), {})
        for path in db.column("SELECT DISTINCT path FROM files WHERE attempt"):  # Format 2 left their labels behind
            for file in current_files(db, path=path):
                reclaim(db, file)
        if 0 < format_found < 3:
            _find_answers(db)
        if not format_found and is_folder(db.path):
            db.execute("UPDATE state SET is_catalogue = 1")
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {FORMAT}")


def _find_answers(db: Connection) -> None:
    """Give all entries their answers, for a database of a format that had none."""
    refs, outputs = db.column("SELECT ref FROM entries ORDER BY ref"), outputs_of(db)
    truth = COLUMNS["ground_truth"].sql
    for some in chunked(refs):
        db.observer.progress("Finding final answers", some[0] / refs[-1])
        truths = dict(db.execute(f"SELECT ref, {truth} FROM entries AS e WHERE ref {IN_LIST}", [as_list(some)]))
        found = []
        with suppress(VolumeError):  # The next ingest rebuilds a lost volume's rows
            for ref, parts, output in outputs.select(some, "parts, CAST(output AS BLOB)"):
                if output and (answer := final_answer(output, list(unpacked(parts)))) is not None:
                    found.append((answer, answer_matches(answer, truths[ref]), ref))
        db.executemany("UPDATE entries SET final_answer = ?, answer_matches = ? WHERE ref = ?", found)


def _register(migrations: sqlite_utils.Migrations, db: Connection, script: Path) -> None:
    @migrations(name=script.stem)
    def run(_: sqlite_utils.Database) -> None:
        # The library's own way to cut a script up is quadratic, and takes longer than a small ingest
        statements, is_upgrade = script.read_text("utf-8").split(";\n"), db.value("PRAGMA user_version")
        for done, statement in enumerate(statements):
            if is_upgrade:
                db.observer.progress(f"Upgrading to format {int(script.name[:3])}", done / len(statements))
            db.execute(re.sub(r"\{characters([^}]*)\}", _spelled_out, statement))


def _spelled_out(ranges: re.Match[str]) -> str:
    """Spell out ranges of code points.

    SQL can't write a range in a table's options, and many of these are invisible.
    """
    bounds = [[int(code, 16) for code in span.split("..")] for span in ranges[1].split()]
    codes = [code for span in bounds for code in range(span[0], span[-1] + 1)]
    return "".join(map(chr, reversed(codes)))  # FTS5 sorts them whenever an index is opened, and is quickest this way


def _measures_as_json(output: bytes | None, spans: str | None) -> str | None:
    return None if output is None else orjson.dumps(measure(_cut(output, spans), with_keys=True)._asdict()).decode()


def _packed_parts(output: bytes | None, spans: str | None) -> bytes | None:
    return None if output is None else packed(_cut(output, spans).parts)


def _cut(output: bytes, spans: str | None) -> Conversation:
    """Cut an output of format 1 into parts. `spans` is JSON: the byte ranges that the model didn't write."""
    return Conversation(output, None if spans is None else [Known(FOREIGN, *span) for span in orjson.loads(spans)])
