"""Replay planted runs step by step through `rq why --watch`: how soon it tells a flaw, and how often it cries wolf."""

import argparse
import statistics
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

import planted_runs
from incidents import CLASSES
from planted_runs import HEALTHY, INCIDENTS, write_run
from tabulate import tabulate

import rq
from rq.analysis.diagnosis.alerts import Alerts

planted_runs.SIZES = [(40, 12, 6)]  # `why` runs at every step, so a replay takes quadratic time


def replay(name: str, seed: int) -> int | None:
    """For a flaw, how many steps after its onset it was told. For a healthy run, the step of its first alert."""
    with tempfile.TemporaryDirectory(prefix="rq-bench-") as folder:
        run, db = write_run(Path(folder, "run"), name, seed), rq.connect(Path(folder, "rq.db"), jobs=1)
        db.ingest(Path(folder, "run"), no_index=True)
        onset = 1 if name in HEALTHY or INCIDENTS[name].timing == "always" else run.onset
        alerts = Alerts(lambda _, until: db.why(step=f"..{step if until is None else until}"))
        for step in range(onset, run.steps + 1):
            for row in alerts.new_findings():
                if name in HEALTHY:
                    print(f"{name} {seed}, at step {step}: {row['headline']}", file=sys.stderr)
                    return step
                if INCIDENTS[name].is_named_by(run, row):
                    return step - onset
    return None


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*INCIDENTS, *HEALTHY])
    parser.add_argument("--healthy", type=int, default=3, help="runs of each healthy kind; each flaw has one")
    parser.add_argument("--seed", type=int, default=5000, help="the first")
    options = parser.parse_args()
    names = [name for name in options.kinds for _ in range(options.healthy if name in HEALTHY else 1)]
    with ProcessPoolExecutor() as pool:
        results = list(zip(names, pool.map(replay, names, range(options.seed, options.seed + len(names))), strict=True))
    print(tabulate([pair for pair in results if pair[0] in INCIDENTS], ["Flaw", "Steps until told"], "github"), "\n")
    rows = []
    for title, own in CLASSES.items():
        told = [steps for name, steps in results if name in own and steps is not None]
        delays = [statistics.median(told), max(told)] if told and title != "Healthy" else []
        rows.append([title, len(told), sum(map(names.count, own)), *delays])
    print(tabulate(rows, ["Runs", "With an alert", "Of", "Median steps until told", "Most"], "github"))


if __name__ == "__main__":
    main()
