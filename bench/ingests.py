"""Time ingests: into a file, into a folder, on Ray and by sqlite-utils."""

import json
import shlex
import shutil
import sqlite3
import time
from collections import defaultdict
from contextlib import closing, suppress
from pathlib import Path

import ray_cluster
from measure import Run, run, side_by_side
from workbench import Bench, agree, lines, warm


def compare_ingests(bench: Bench, rounds: int) -> Run:
    """Leaves both kinds of database behind. Returns the time until a file's rows were queryable."""
    runs = defaultdict(list)
    for _ in range(rounds):
        rollouts, peer_size, inserted, indexed = _sqlite_utils(bench)
        timed = {"inserted": inserted, "indexed": indexed}
        timed["rows"], timed["file"] = _into_a_file(bench, rollouts)
        if ray_cluster.can_start():
            with ray_cluster.ray_cluster() as cluster:
                settings = (f"{name}={value}" for name, value in cluster.env.items())
                timed["ray"] = _into_a_folder(bench, rollouts, [*cluster.inside, "env", *settings])
        timed["folder"] = _into_a_folder(bench, rollouts, [])
        for name, one in timed.items():
            runs[name].append(one)
    medians = {name: sorted(own)[len(own) // 2] for name, own in runs.items()}
    _report_file(bench, medians, peer_size)
    _report_folder(bench, medians, rollouts)
    return medians["rows"]


def _report_file(bench: Bench, runs: dict[str, Run], peer_size: int) -> None:
    bench.add("Ingest with the word index", runs["file"], "sqlite-utils", runs["indexed"])
    bench.add("Ingest until rows are queryable", runs["rows"], "sqlite-utils", runs["inserted"])
    ours, theirs = (f"{size / bench.size:.2f}× dumps" for size in (bench.database.stat().st_size, peer_size))
    bench.add_row("Database size", ours, "", "sqlite-utils", theirs)
    [again] = side_by_side([bench.rq("ingest", str(bench.dumps))], bench.rounds)
    agree("ingest again", lines(again.output)[0]["rollouts"], 0)
    bench.add("Ingest again, nothing new", again, "the first ingest", runs["file"])


def _report_folder(bench: Bench, runs: dict[str, Run], rollouts: int) -> None:
    folder = runs["folder"]
    bench.add("Folder: ingest with the word index", folder, "sqlite-utils", runs["indexed"])
    bench.add("", folder._replace(megabytes=0), "a file", runs["file"])
    bench.add_row("Folder: the writer's CPU time for a rollout", f"{folder.own_cpu / rollouts * 1e6:.1f} µs")
    bench.add_row("Folder: the workers' CPU time for a gigabyte", f"{folder.workers_cpu / bench.size * 1e9:.1f} s")
    bench.add_row("Folder: the largest process", "", f"{folder.largest:.0f} MB")
    sizes = [file.stat().st_size / bench.size for file in sorted(bench.folder.rglob("*.db"))]
    bench.add_row("Folder: size, and the catalogue's", f"{sum(sizes):.2f}× dumps", f"{sizes[0]:.3f}× dumps")
    if "ray" in runs:
        bench.add("Folder: ingest on two one-core Ray nodes", Run(runs["ray"].seconds, ""), "local workers", folder)


def _sqlite_utils(bench: Bench) -> tuple[int, int, Run, Run]:
    """The rows and the size of its database; the time until they are in, and until they are indexed."""
    database = bench.scratch / "peer.db"
    cat = f"find {shlex.quote(str(bench.dumps))} -name '*.jsonl' -exec cat {{}} +"
    warm(*bench.files)
    inserted = run(["sh", "-c", f"{cat} | sqlite-utils insert {shlex.quote(str(database))} r - --nl --alter"])
    indexed = run(["sqlite-utils", "enable-fts", str(database), "r", "input", "output"])
    rollouts = json.loads(run(["sqlite-utils", str(database), "select max(rowid) n from r"]).output)[0]["n"]
    size = database.stat().st_size
    database.unlink()
    return rollouts, size, inserted, Run(inserted.seconds + indexed.seconds, "")


def _into_a_file(bench: Bench, rollouts: int) -> tuple[Run, Run]:
    """The time until another process can query the last row, and until the ingest ends."""
    bench.database.unlink(missing_ok=True)
    warm(*bench.files)
    started, queryable = time.perf_counter(), []

    def look() -> None:
        with suppress(sqlite3.Error):
            if not queryable and Path(f"{bench.database}-wal").exists():
                with closing(sqlite3.connect(f"file:{bench.database}?mode=ro", uri=True)) as db:
                    if db.execute("SELECT last_entry FROM state").fetchone()[0] >= rollouts:
                        queryable.append(time.perf_counter() - started)

    whole = run(["rq", "ingest", str(bench.dumps), "--db", str(bench.database)], look)
    agree("ingest", lines(whole.output)[0]["rollouts"], rollouts)
    return Run((*queryable, whole.seconds)[0], ""), whole


def _into_a_folder(bench: Bench, rollouts: int, through: list[str]) -> Run:
    shutil.rmtree(bench.folder, ignore_errors=True)
    warm(*bench.files)
    whole = run([*through, *bench.rq_on_folder("ingest", str(bench.dumps))], lambda: None)
    agree("ingest into a folder", lines(whole.output)[0]["rollouts"], rollouts)
    return whole
