"""Time `rq ingest --dataset` on a synthetic run whose every prompt is another row, in an unknown template."""

import argparse
import json
import random
import tempfile
import time
from pathlib import Path

import pyarrow
from pyarrow import parquet

import rq


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--rows", type=int, default=100_000)
    count, rng = parser.parse_args().rows, random.Random(0)
    words, system = [f"word{number}" for number in range(500)], "You are a careful assistant. " * 30
    questions = [" ".join(rng.choices(words, k=40)) for _ in range(count)]
    rows = [
        {"prompt": [{"role": "user", "content": text}], "answer": "4", "images": [{"bytes": rng.randbytes(2000)}]}
        for text in questions
    ]
    rng.shuffle(questions)
    dump = (
        {"input": f"{system}Q: {text} Think first. A:", "output": "#### 4", "score": 1, "step": number // 1000}
        for number, text in enumerate(questions)
    )
    with tempfile.TemporaryDirectory(prefix="rq-bench-") as folder:
        parquet.write_table(pyarrow.Table.from_pylist(rows), Path(folder, "train.parquet"))
        Path(folder, "run.jsonl").write_text("".join(f"{json.dumps(record)}\n" for record in dump))
        db = rq.connect(Path(folder, "rq.db"))
        db.ingest(Path(folder, "run.jsonl"), no_index=True)
        started = time.monotonic()
        [joined] = db.ingest(dataset=Path(folder, "train.parquet"), no_index=True)["dataset"]
        print(f"{joined['matched']:,} of {count:,} prompts matched in {time.monotonic() - started:.1f} s")


if __name__ == "__main__":
    main()
