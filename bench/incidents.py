"""How often `rq why` has a planted cause among its first three findings, and how often it speaks of a healthy run."""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from planted_runs import INCIDENTS, write_run
from tabulate import tabulate

import rq


def trial(kind: str, seed: int) -> bool:
    """Whether `why` got it right. What it said instead goes to stderr."""
    with tempfile.TemporaryDirectory(prefix="rq-bench-") as folder:
        run = write_run(Path(folder, "run"), kind, seed)
        db = rq.connect(Path(folder, "rq.db"))
        db.ingest(Path(folder, "run"), no_index=True)
        rows = db.why()
    is_right = any(INCIDENTS[kind].is_found_by(run, row) for row in rows[:3]) if kind in INCIDENTS else not rows
    if not is_right:
        size = f"{run.steps} steps of {run.prompts} x {run.group_size}, {run.learning}, onset {run.onset}"
        print(f"{kind} {seed} ({size})", *(row["headline"] for row in rows[:4]), sep="\n  ", file=sys.stderr)
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*INCIDENTS, "healthy"], help=", ".join([*INCIDENTS, "healthy"]))
    parser.add_argument("--runs", type=int, default=5, help="of each incident; ten times as many are healthy")
    parser.add_argument("--seed", type=int, default=3000, help="the first")
    options = parser.parse_args()
    kinds = [kind for kind in options.kinds for _ in range(options.runs * (10 if kind == "healthy" else 1))]
    with ProcessPoolExecutor() as pool:
        results = list(zip(kinds, pool.map(trial, kinds, range(options.seed, options.seed + len(kinds))), strict=True))
    rows = [[kind, results.count((kind, True)), kinds.count(kind)] for kind in options.kinds]
    planted = [row for row in rows if row[0] != "healthy"]
    rows.append(["all incidents", sum(row[1] for row in planted), sum(row[2] for row in planted)])
    print(tabulate(rows, ["Run", "Right", "Of"], "github"))


if __name__ == "__main__":
    main()
