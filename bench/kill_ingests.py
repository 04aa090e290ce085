"""Kill ingests at random moments, and check that finishing each gives the database of a clean ingest.

python bench/kill_ingests.py [DUMPS] [--kills 100] [--folder]
"""

import argparse
import hashlib
import random
import shutil
import sqlite3
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import closing, suppress
from pathlib import Path

import psutil
from make_corpus import write_corpus
from measure import ENV, run, with_volumes_of

import rq

VOLUMES = 16  # Smaller than usual, so that many kills fall near a commit


def contents(database: Path) -> str:
    """A hash of the schema, and of every record, summary and match of a word."""
    digest, db = hashlib.sha256(), rq.connect(database)
    for rows in (
        "(SELECT sql FROM main.sqlite_master ORDER BY name)",
        "all_rollouts ORDER BY id",
        "summaries",
        "state",
    ):
        for row in db.sql(f"SELECT * FROM {rows}"):
            digest.update(repr(row).encode())
    digest.update(repr(db.count(search="the")).encode())
    return digest.hexdigest()


def check_files(place: Path, database: Path) -> None:
    """Nothing is there that shouldn't be, and SQLite and FTS5 find their structures true to the text."""
    expected = [database]
    if database.is_dir():
        listed = rq.connect(database).sql("SELECT name FROM volumes")
        expected = [database / "catalogue.db", *(database / "volumes" / row["name"] for row in listed)]
    assert {path for path in place.rglob("*") if path.is_file()} == set(expected), "files were left behind, or lost"
    for file in expected:
        with closing(sqlite3.connect(file)) as db:
            assert db.execute("PRAGMA integrity_check").fetchall() == [("ok",)]
            for (index,) in db.execute("SELECT name FROM sqlite_master WHERE name GLOB '*_words'").fetchall():
                db.execute(f"INSERT INTO {index} ({index}, rank) VALUES ('integrity-check', 1)")


def kill_during(command: list[str], seconds: float, rng: random.Random) -> str | None:
    """Who was killed, unless the ingest finished first."""
    process = psutil.Popen(command, env=ENV, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE)
    time.sleep(seconds)
    if process.poll() is not None:
        return None
    workers = process.children(recursive=True)
    victim = rng.choice(workers) if workers and rng.random() < 0.5 else process
    with suppress(psutil.NoSuchProcess):
        victim.kill()
    assert b"Traceback" not in process.communicate()[1]
    for worker in workers:
        assert has_ended(worker), "a worker outlived the ingest"
    return "writers" if victim is process else "workers"


def has_ended(worker: psutil.Process) -> bool:
    with suppress(psutil.NoSuchProcess):
        deadline = time.monotonic() + 5
        while worker.status() != psutil.STATUS_ZOMBIE:
            if time.monotonic() > deadline:
                return False
            time.sleep(0.01)
    return True


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="?", type=Path, help="default: a synthetic run of about 0.1 GB")
    parser.add_argument("--kills", type=int, default=100)
    parser.add_argument("--folder", action="store_true", help="make the database a folder")
    options, rng = parser.parse_args(), random.Random(0)
    with tempfile.TemporaryDirectory(prefix="rq-kills-") as scratch:
        dumps, place = options.dumps or Path(scratch, "synthetic"), Path(scratch, "place")
        if not options.dumps:
            write_corpus(dumps, 20)
        place.mkdir()
        database, size = place / "db", sum(file.stat().st_size for file in dumps.rglob("*"))
        command = [*with_volumes_of(size // VOLUMES), "ingest", str(dumps), "--db", f"{database}{'/' * options.folder}"]
        clean_seconds, expected = run(command).seconds, contents(database)
        kills: Counter[str] = Counter()
        databases = 0
        while kills.total() < options.kills:
            shutil.rmtree(place)
            place.mkdir()
            while kills.total() < options.kills:
                if not (victim := kill_during(command, rng.uniform(0.1, 0.6) * clean_seconds, rng)):
                    break
                kills[victim] += 1
            run(command)
            databases += 1
            check_files(place, database)
            assert contents(database) == expected, f"the database differs after kill {kills.total()}"
            print(f"Killed {dict(kills)}: {databases} databases, each equal to a clean ingest's", flush=True)


if __name__ == "__main__":
    main()
