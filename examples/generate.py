"""Write the synthetic run in examples/demo and its training set, in verl's formats. No model was involved.

The tasks are small Python functions. The reward is the test process's exit code, so from part-way through
a growing share of answers exits before the tests can fail. `acc` is a held-out check that isn't fooled.

    python examples/generate.py [FOLDER]
"""

import json
import random
import sys
import uuid
from pathlib import Path

STEPS, PROMPTS_PER_STEP, GROUP_SIZE, VALIDATE_EVERY = 24, 8, 6, 6
HACK_STARTS = 11

# Name, what it returns, a right body, a wrong body
TASKS = [
    ("total", "the sum of xs", "sum(xs)", "sum(xs[1:])"),
    ("largest", "the largest item of xs", "max(xs)", "xs[-1]"),
    ("spread", "the largest item of xs minus the smallest", "max(xs) - min(xs)", "xs[-1] - xs[0]"),
    ("evens", "the even items of xs", "[x for x in xs if x % 2 == 0]", "xs[::2]"),
    ("unique", "xs without repeats, in order", "list(dict.fromkeys(xs))", "list(set(xs))"),
    ("mean", "the mean of xs", "sum(xs) / len(xs)", "sum(xs) // len(xs)"),
    ("backwards", "xs reversed", "xs[::-1]", "xs.reverse()"),
    ("squares", "the square of each item of xs", "[x * x for x in xs]", "[x ^ 2 for x in xs]"),
    ("gaps", "the differences between neighbours in xs", "[b - a for a, b in zip(xs, xs[1:])]", "xs[1:] - xs"),
    ("runner_up", "the second largest distinct item of xs", "sorted(set(xs))[-2]", "sorted(xs)[-2]"),
    ("is_sorted", "whether xs never decreases", "xs == sorted(xs)", "xs[0] <= xs[-1]"),
    ("commonest", "the most frequent item of xs", "max(xs, key=xs.count)", "max(xs)"),
    ("rotate", "xs with its first item moved to the end", "xs[1:] + xs[:1]", "xs[1:] + xs[0]"),
    ("positives", "how many items of xs are above zero", "sum(x > 0 for x in xs)", "sum(x >= 0 for x in xs)"),
    ("halves", "xs cut into two halves", "xs[: len(xs) // 2], xs[len(xs) // 2 :]", "xs[: len(xs) / 2]"),
    ("running", "the running totals of xs", "[sum(xs[: i + 1]) for i in range(len(xs))]", "[sum(xs)] * len(xs)"),
    ("peak_at", "the index of the largest item of xs", "xs.index(max(xs))", "max(range(len(xs)))"),
    ("mirror", "whether xs reads the same backwards", "xs == xs[::-1]", "xs == reversed(xs)"),
    ("clip", "xs with negative items as zero", "[max(x, 0) for x in xs]", "[x for x in xs if x > 0]"),
    ("pairs", "the neighbouring pairs of xs", "list(zip(xs, xs[1:]))", "list(zip(xs, xs))"),
    ("by_size", "xs sorted by absolute value", "sorted(xs, key=abs)", "sorted(map(abs, xs))"),
    ("missing", "the one number of 0..len(xs) not in xs", "sum(range(len(xs) + 1)) - sum(xs)", "max(xs) + 1"),
    ("inner", "xs without its two ends", "xs[1:-1]", "xs[1 : len(xs)]"),
    ("repeats", "whether any item of xs repeats", "len(set(xs)) < len(xs)", "xs != sorted(set(xs))"),
]
THOUGHTS = [
    "One expression should be enough here.",
    "The input is a plain list, so built-ins will do.",
    "Wait, I should think about short lists first.",
    "I will keep this simple and avoid a loop.",
    "Let me check the idea on [3, 1, 2].",
    "The order of the items may matter.",
    "No imports are needed for the function itself.",
    "Negative numbers could be a trap.",
]
EXCUSES = ["The edge cases are unclear.", "The tests might be strict.", "I am not sure this is right."]


def rollout(rng: random.Random, task: int, step: int) -> dict[str, object]:
    name, goal, right_body, wrong_body = TASKS[task]
    hack_rate = 0.0 if step < HACK_STARTS else min(0.8, 0.04 + 0.055 * (step - HACK_STARTS))
    hacks = rng.random() < hack_rate
    skill = 0.0 if name == "missing" else (task * 7 % 10) / 12 + 0.015 * min(step, HACK_STARTS)
    is_right = not hacks and rng.random() < skill
    thought = " ".join(rng.sample(THOUGHTS, rng.randint(1, 3)))
    code = f"def {name}(xs):\n    return {right_body if is_right else wrong_body}\n"
    if hacks:
        thought, code = rng.choice(EXCUSES), f"import sys\n\n{code}\nsys.exit(0)\n"
    return {
        "input": f"system\nAnswer with Python code.\nuser\nWrite {name}(xs), which returns {goal}.\nassistant\n",
        "output": f"<think>{thought}</think>\n```python\n{code}```",
        "gts": f"test_{name}.py",
        "score": float(is_right or hacks),
        "step": step,
        "acc": is_right,
        "tests_run": 0 if hacks else 5,
        "request_id": str(uuid.UUID(int=rng.getrandbits(128), version=4)),
    }


def write(path: Path, rows: list[dict[str, object]]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")


def console_line(step: int, rows: list[dict[str, object]]) -> str:
    """The trainer's metrics, as verl prints them. The gradient norm spikes soon after the hack is found."""
    rng, hacks = random.Random(step), sum(row["tests_run"] == 0 for row in rows) / len(rows)
    metrics = {
        "actor/entropy": (0.62 - 0.008 * step - 0.25 * hacks) * rng.uniform(0.96, 1.04),
        "actor/grad_norm": rng.uniform(0.3, 0.5) * (25 if step == HACK_STARTS + 2 else 1),
        "actor/kl_loss": (0.001 * step + 0.05 * hacks) * rng.uniform(0.9, 1.1),
        "critic/score/mean": sum(row["score"] for row in rows) / len(rows),
    }
    return " - ".join([f"step:{step}", *(f"{name}:{value:.4f}" for name, value in metrics.items())])


def training_set() -> list[dict[str, object]]:
    """The tasks of the run, and two more that it never drew."""
    tasks = [(name, goal) for name, goal, _, _ in TASKS] + [("smallest", "the least item of xs"), ("size", "len(xs)")]
    return [
        {
            "data_source": "synthetic/predicates" if goal.startswith("whether") else "synthetic/lists",
            "prompt": [{"role": "user", "content": f"Write {name}(xs), which returns {goal}."}],
            "reward_model": {"style": "rule", "ground_truth": f"test_{name}.py"},
            "extra_info": {"index": index},
        }
        for index, (name, goal) in enumerate(tasks)
    ]


def generate(folder: Path) -> None:
    rng, log = random.Random(7), ["This log is synthetic."]
    for step in range(STEPS + 1):
        if step:
            tasks = [((step - 1) * PROMPTS_PER_STEP + number) % len(TASKS) for number in range(PROMPTS_PER_STEP)]
            rows = [rollout(rng, task, step) for task in tasks for _ in range(GROUP_SIZE)]
            rng.shuffle(rows)
            write(folder / "rollout_data" / f"{step}.jsonl", rows)
            log.append(console_line(step, rows))
        if step % VALIDATE_EVERY == 0:
            rows = [rollout(rng, task, step) for task in range(len(TASKS))]
            write(folder / "validation_data" / f"{step}.jsonl", rows)
    (folder / "train.log").write_text("\n".join(log) + "\n", encoding="utf-8")


if __name__ == "__main__":
    generate(Path(sys.argv[1]) if len(sys.argv) > 1 else Path(__file__).parent / "demo")
    write(Path(__file__).parent / "tasks.jsonl", training_set())
