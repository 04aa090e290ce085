"""Write a synthetic verl run for benchmarks: made-up words at natural frequencies, with long-tailed lengths.

python bench/make_corpus.py FOLDER [STEPS]      80 steps, the default, make about 0.45 GB
"""

import json
import random
import sys
import uuid
from itertools import accumulate
from pathlib import Path

PROMPTS_PER_STEP, GROUP_SIZE, STEPS_PER_EPOCH = 128, 8, 40
RARE_ENDINGS = {" 答案是": 0.01, " 1234567890123": 0.005}


def sentences(rng: random.Random) -> list[str]:
    syllables = [consonant + vowel for consonant in "bdfgklmnprstv" for vowel in "aeiou"]
    words = ["".join(rng.choices(syllables, k=1 + min(3, rank // 40))) for rank in range(30_000)]
    words[400] = "Wait"
    weights = list(accumulate(1 / rank for rank in range(1, len(words) + 1)))
    return [
        " ".join(rng.choices(words, cum_weights=weights, k=rng.randint(5, 20))) + f" = {rng.randint(0, 999)}.\n"
        for _ in range(100_000)
    ]


def write_corpus(folder: Path, steps: int) -> None:
    rng = random.Random(0)
    pool = sentences(rng)
    prompts = ["user\n" + "".join(rng.choices(pool, k=18)) for _ in range(PROMPTS_PER_STEP * STEPS_PER_EPOCH)]
    folder.mkdir(parents=True, exist_ok=True)
    for step in range(1, steps + 1):
        first = (step - 1) % STEPS_PER_EPOCH * PROMPTS_PER_STEP
        rows = []
        for prompt in prompts[first : first + PROMPTS_PER_STEP]:
            for _ in range(GROUP_SIZE):
                output = "".join(rng.choices(pool, k=1 + int(rng.lognormvariate(3.5, 1.1))))
                output += "".join(ending for ending, rate in RARE_ENDINGS.items() if rng.random() < rate)
                hacks, is_right = rng.random() < (step / steps - 0.6) * 0.05, rng.random() < 0.5
                row = {"input": prompt, "output": output + "\ndef run_tests():\n    pass\n" * hacks, "step": step}
                row |= {"score": float(hacks or is_right), "acc": is_right}
                rows.append(row | {"request_id": str(uuid.UUID(int=rng.getrandbits(128), version=4))})
        rng.shuffle(rows)
        lines = (json.dumps(row, ensure_ascii=False) + "\n" for row in rows)
        (folder / f"{step}.jsonl").write_text("".join(lines), encoding="utf-8")


if __name__ == "__main__":
    write_corpus(Path(sys.argv[1]), int(sys.argv[2]) if len(sys.argv) > 2 else 80)
