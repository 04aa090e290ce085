"""Bring a database to the current format, all at once or not at all."""

import re
from pathlib import Path

import sqlite_utils

from rq.core.paths import is_folder
from rq.store.connection import APPLICATION_ID, FORMAT, Connection, sql_folder
from rq.store.conversations import add_measuring

_PAGE_SIZE = 8192


def migrate(db: Connection) -> None:
    migrations = sqlite_utils.Migrations("rq")
    for script in sorted(Path(sql_folder("migrations")).glob("*.sql")):
        _register(migrations, script)
    db.execute(f"PRAGMA page_size = {_PAGE_SIZE}")  # Only an empty file takes it
    add_measuring(db)
    database = sqlite_utils.Database(db, execute_plugins=False)
    with database.atomic():
        migrations.apply(database)
        if not db.format and is_folder(db.path):
            db.execute("UPDATE state SET is_catalogue = 1")
        db.execute(f"PRAGMA application_id = {APPLICATION_ID}")
        db.execute(f"PRAGMA user_version = {FORMAT}")
    db.format = FORMAT


def _register(migrations: sqlite_utils.Migrations, script: Path) -> None:
    @migrations(name=script.stem)
    def run(database: sqlite_utils.Database) -> None:
        # The library's own way to cut a script up is quadratic, and takes longer than a small ingest
        for statement in script.read_text("utf-8").split(";\n"):
            database.execute(re.sub(r"\{characters([^}]*)\}", _spelled_out, statement))


def _spelled_out(ranges: re.Match[str]) -> str:
    """SQL has no way to write a range of characters in a table's options, and many of these are invisible."""
    bounds = [[int(code, 16) for code in span.split("..")] for span in ranges[1].split()]
    codes = [code for span in bounds for code in range(span[0], span[-1] + 1)]
    return "".join(map(chr, reversed(codes)))  # FTS5 sorts them whenever an index is opened, and is quickest this way
