"""Kill ingests at random moments, and check that finishing each gives exactly the database of a clean ingest.

python bench/kill_ingests.py [DUMPS] [--kills 100]
"""

import argparse
import hashlib
import random
import sqlite3
import subprocess
import tempfile
import time
from contextlib import closing, suppress
from pathlib import Path

import psutil
from make_corpus import write_corpus
from measure import ENV, run


def contents(database: Path) -> str:
    """A hash of every record and summary, after SQLite and FTS5 have checked their structures against the text."""
    digest = hashlib.sha256()
    with closing(sqlite3.connect(database)) as db:
        assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
        for index in ("output_words", "input_words"):
            db.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('integrity-check', 1)")
        for sql in ("SELECT * FROM all_rollouts ORDER BY id", "SELECT * FROM summaries", "SELECT * FROM state"):
            for row in db.execute(sql):
                digest.update(repr(row).encode())
    return digest.hexdigest()


def kill_after(command: list[str], seconds: float) -> bool:
    """Returns False if the ingest finished first."""
    process = psutil.Popen(command, env=ENV, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)
    time.sleep(seconds)
    if process.poll() is not None:
        return False
    workers = process.children(recursive=True)
    process.kill()
    process.wait()
    for worker in psutil.wait_procs(workers, timeout=1)[1]:
        with suppress(psutil.NoSuchProcess):
            assert worker.status() == psutil.STATUS_ZOMBIE, "a worker outlived the ingest"
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="?", type=Path)
    parser.add_argument("--kills", type=int, default=100)
    options, rng = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory(prefix="rq-kills-") as scratch:
        dumps, database = options.dumps or Path(scratch, "synthetic"), Path(scratch, "db", "rq.db")
        if not options.dumps:
            write_corpus(dumps, 80)
        database.parent.mkdir()
        command = ["rq", "ingest", str(dumps), "--db", str(database)]
        clean_seconds, expected = run(command).seconds, contents(database)
        kills = databases = 0
        while kills < options.kills:
            database.unlink()
            while kills < options.kills and kill_after(command, rng.uniform(0, clean_seconds / 3)):
                kills += 1
            run(command)
            databases += 1
            assert list(database.parent.iterdir()) == [database], "files were left beside the database"
            assert contents(database) == expected, f"the database differs after kill {kills}"
            print(f"{kills} kills, {databases} databases, each equal to a clean ingest's", flush=True)


if __name__ == "__main__":
    main()
