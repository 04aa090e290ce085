"""How often `rq why` names a planted cause among its first three findings, and how often it faults a healthy run."""

import argparse
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path

from planted_runs import HEALTHY, INCIDENTS, write_run
from tabulate import tabulate

import rq

OF_THE_DUMPS = {name: kind for name, kind in INCIDENTS.items() if not kind.alter_log}
CLASSES = {
    "A flaw from the first step": [name for name, kind in OF_THE_DUMPS.items() if kind.timing == "always"],
    "A flaw with an onset": [name for name, kind in OF_THE_DUMPS.items() if kind.timing != "always"],
    "A flaw in the metrics": [name for name in INCIDENTS if name not in OF_THE_DUMPS],
    "Healthy": list(HEALTHY),
}


def trial(name: str, seed: int) -> bool:
    """Whether `why` got it right. What it said instead goes to stderr."""
    with tempfile.TemporaryDirectory(prefix="rq-bench-") as folder:
        run = write_run(Path(folder, "run"), name, seed)
        rows = rq.connect(Path(folder, "rq.db"), jobs=1).why(Path(folder, "run"))
    is_right = any(INCIDENTS[name].is_named_by(run, row) for row in rows[:3]) if name in INCIDENTS else not rows
    if not is_right:
        size = f"{run.task}, {run.steps} steps of {run.prompts} x {run.group_size}, {run.learning}, onset {run.onset}"
        print(f"{name} {seed} ({size})", *(row["headline"] for row in rows[:4]), sep="\n  ", file=sys.stderr)
    return is_right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("kinds", nargs="*", default=[*INCIDENTS, *HEALTHY], help=", ".join([*INCIDENTS, *HEALTHY]))
    parser.add_argument("--runs", type=int, default=5, help="of each kind")
    parser.add_argument("--seed", type=int, default=3000, help="the first")
    options = parser.parse_args()
    names = [name for name in options.kinds for _ in range(options.runs)]
    with ProcessPoolExecutor() as pool:
        results = list(zip(names, pool.map(trial, names, range(options.seed, options.seed + len(names))), strict=True))
    lines = {name: [name] for name in options.kinds} | CLASSES
    rows = [
        [title, sum(results.count((name, True)) for name in own), sum(map(names.count, own))]
        for title, own in lines.items()
    ]
    print(tabulate(rows, ["Run", "Right", "Of"], "github"))


if __name__ == "__main__":
    main()
