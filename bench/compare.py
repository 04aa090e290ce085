"""Compare rq with sqlite-utils, DuckDB and ripgrep on a folder of verl dumps, and print a Markdown table.

Answers are checked equal before times are compared. Needs the `bench` extra and ripgrep's `rg`.
"""

import argparse
import shutil
import tempfile
from pathlib import Path

import questions
from ingests import compare_ingests
from make_corpus import write_corpus
from tabulate import tabulate
from workbench import Bench


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("dumps", nargs="?", type=Path, help="one run of verl dumps; default: a synthetic one")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--ingest-rounds", type=int, default=3)
    parser.add_argument("--only-ingests", action="store_true", help="time no questions")
    options = parser.parse_args()
    if not shutil.which("rg"):
        raise SystemExit("The benchmark needs ripgrep: 'apt install ripgrep' or 'brew install ripgrep'")
    with tempfile.TemporaryDirectory(prefix="rq-bench-") as scratch:
        dumps = options.dumps or Path(scratch, "synthetic")
        if not options.dumps:
            write_corpus(dumps, 80)
        bench = Bench(dumps.resolve(), Path(scratch), options.rounds)
        rows_ingested = compare_ingests(bench, options.ingest_rounds)
        if not options.only_ingests:
            questions.ask_all(bench, rows_ingested)
    print(f"{bench.size / 1e9:.2f} GB in {len(bench.files):,} files\n")
    headers = ["Work", "rq", "rq's memory", "Peer", "Its time", "rq is faster by"]
    print(tabulate(bench.rows, headers, "github", disable_numparse=True))


if __name__ == "__main__":
    main()
