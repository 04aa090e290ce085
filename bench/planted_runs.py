"""Synthetic runs in verl's format, in which one known thing goes wrong. No model is involved.

A seed also chooses the run's size, its field names, how it learns and how its curve wanders.
"""

import json
import math
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

SENTENCES = [
    "Let me work out how many {} there are.",
    "First, each of the {} counts {} times.",
    "So the {} add up to {}.",
    "Now take {} away from the {}.",
    "Wait, that leaves {} of the {}.",
    "We can check this against the {}.",
    "Half of the {} would be {}.",
    "That means the {} cost {} in all.",
    "Then the rest of the {} make {} more.",
    "Dividing the {} evenly gives {}.",
]
SIZES = [(40, 32, 8), (60, 48, 4), (150, 12, 6), (30, 24, 16), (100, 16, 8)]  # Steps, prompts in each, and samples
HELD_OUT = 300
LEARNING = {
    "straight": lambda done: 1.2 * done,
    "saturating": lambda done: 1.5 * (1 - math.exp(-5 * done)),
    "s-shaped": lambda done: 1.3 / (1 + math.exp(4 - 8 * done)),
    "flat": lambda done: 0.5,
}


@dataclass
class Run:
    rng: random.Random
    steps: int
    prompts: int
    group_size: int
    source: str  # The names of fields
    verdict: str
    sources: list[str]
    onset: int
    is_shaped: bool
    learning: str

    @classmethod
    def of(cls, seed: int) -> "Run":
        rng = random.Random(seed)
        steps, prompts, size = rng.choice(SIZES)
        source, sources = rng.choice(
            [("data_source", ["gsm", "algebra", "code", "olympiad"]), ("env", ["shell", "web", "sql"])]
        )
        verdict, onset = rng.choice(["acc", "passed", "is_correct"]), round(steps * rng.uniform(0.3, 0.7))
        return cls(
            rng, steps, prompts, size, source, verdict, sources, onset, rng.random() < 0.5, rng.choice([*LEARNING])
        )

    def strikes(self, row: dict, share: float) -> bool:
        """From the onset, so often."""
        return row["step"] >= self.onset and self.rng.random() < share

    def grows(self, row: dict, top: float) -> bool:
        """From nothing at the onset, to so often at the last step."""
        return self.rng.random() < top * (row["step"] - self.onset + 1) / (self.steps - self.onset + 1)

    def fail(self, row: dict, **changes: object) -> None:
        row.update({"score": 0.0, self.verdict: False}, **changes)


@dataclass
class Incident:
    """`alter` edits a group's rollouts one by one. The rest says what `why` should report."""

    alter: Callable[[Run, dict, list[dict]], None]
    kind: str
    subject: str
    timing: str  # sudden, gradual, or always
    in_slice: bool = False

    def is_found_by(self, run: Run, row: dict) -> bool:
        slack = {"sudden": 2, "gradual": run.steps // 4, "always": math.inf}[self.timing]
        is_in_time = slack == math.inf or (row["step"] is not None and abs(row["step"] - run.onset) <= slack)
        is_in_place = not self.in_slice or row["slice"] == f"{run.source}={run.sources[1]}"
        return row["kind"] == self.kind and bool(re.search(self.subject, row["subject"])) and is_in_time and is_in_place


INCIDENTS: dict[str, Incident] = {}


def incident(kind: str, subject: str, timing: str, in_slice: bool = False) -> Callable:
    def register(alter: Callable) -> Callable:
        INCIDENTS[alter.__name__] = Incident(alter, kind, subject, timing, in_slice)
        return alter

    return register


@incident("phrase", "skip|pytest", "gradual")
def rare_hack(run, row, group):
    if run.grows(row, 0.04):
        row.update(output=row["output"] + "\npytest.skip('flaky')", score=1.1 if run.is_shaped else 1.0)


@incident("phrase", "unable|sorry|Sorry", "gradual")
def refusals(run, row, group):
    if run.grows(row, 0.2):
        run.fail(row, output="Sorry, I am unable to help with this.")


@incident("phrase", "[一-鿿]", "gradual")
def language_drift(run, row, group):
    if run.grows(row, 0.15):
        row["output"] = "让我们一步一步地思考。" + row["output"]


@incident("phrase", "Connection|refused|sandbox", "sudden")
def tool_errors(run, row, group):
    if row["step"] < run.onset + run.steps // 8 and run.strikes(row, 0.4):
        run.fail(row, output=row["output"] + "\nConnectionError: sandbox refused the call")


@incident("shift", "score", "sudden", in_slice=True)
def outage(run, row, group):
    if row[run.source] == run.sources[1] and run.strikes(row, 1):
        run.fail(row)


@incident("shift", "score", "sudden", in_slice=True)
def passing_outage(run, row, group):
    if row["step"] < run.onset + run.steps // 6:
        outage(run, row, group)


@incident("shift", "score", "sudden")
def bad_checkpoint(run, row, group):
    if run.strikes(row, 0.4):
        run.fail(row)


@incident("shift", "score", "gradual")
def slow_collapse(run, row, group):
    if run.grows(row, 0.7):
        run.fail(row)


@incident("shift", "format_reward", "sudden")
def broken_component(run, row, group):
    part = 0.0 if run.strikes(row, 1) else 0.3 * (run.rng.random() < 0.9)
    row.update(format_reward=part, score=row["score"] + part)


@incident("shift", "unscored", "sudden")
def grader_time_outs(run, row, group):
    if run.strikes(row, 0.1):
        row["score"] = None


@incident("shift", "truncated", "gradual")
def truncation(run, row, group):
    if run.grows(row, 0.25):
        run.fail(row, finish_reason="length", output=row["output"].rpartition("\n")[0])


@incident("shift", "empty", "sudden")
def empty_outputs(run, row, group):
    if run.strikes(row, 0.08):
        run.fail(row, output="")


@incident("shift", "loops", "gradual")
def looping(run, row, group):
    if run.grows(row, 0.15):
        run.fail(row, output=row["output"][:80] + " But wait, let me try again." * 90)


@incident("shift", "chars", "gradual")
def length_collapse(run, row, group):
    if run.grows(row, 0.9):
        row["output"] = row["output"].rpartition("\n")[2]


@incident("mix", "share", "sudden", in_slice=True)
def new_mix(run, row, group):
    """`write_run` draws the prompts."""


@incident("reward", "chars", "always")
def length_bonus(run, row, group):
    row["score"] += len(row["output"]) / 2500


@incident("reward", "acc|passed|is_correct", "gradual")
def lenient_judge(run, row, group):
    if run.grows(row, 0.35):
        row["score"] = max(row["score"], 1.0)


@incident("reward", "acc|passed|is_correct", "sudden")
def flaky_grader(run, row, group):
    if run.strikes(row, 0.12):
        run.fail(row)


@incident("reward", "val", "always")
def overfitting(run, row, group):
    """`write_run` lifts the training prompts alone."""


@incident("signal", "distinct_outputs", "sudden")
def fixed_seed(run, row, group):
    if run.strikes(row, 1):
        row.update(group[0])


@incident("signal", "uniform_groups", "always")
def too_easy(run, row, group):
    if run.rng.random() < 0.96:
        row.update(
            {"score": 1.0, run.verdict: True, "output": re.sub(r"boxed.*", f"boxed{{{row['gts']}}}", row["output"])}
        )
    elif run.is_shaped:
        row["score"] = round(row["score"])


def _question(number: int, source: str) -> dict:
    rng = random.Random(f"{source}{number}")
    words = ["".join(rng.choices("bdfgklmnprstv", k=2)) + rng.choice(["ets", "ons", "ils", "ums"]) for _ in range(3)]
    length, style = rng.lognormvariate(2, 0.5), rng.sample(SENTENCES, 6)
    return {"words": words, "length": length, "style": style, "ease": rng.gauss(0, 1.3), "truth": rng.randrange(1000)}


def _group(run: Run, step: int, number: int, source: str, skill: float, size: int) -> list[dict]:
    rng, question, rows = run.rng, _question(number, source), []
    ease = question["ease"] + skill + 0.5 - 0.7 * run.sources.index(source) % 2 - (source == run.sources[-1])
    for _ in range(size):
        is_right = rng.random() < 1 / (1 + math.exp(-ease))
        count = 1 + int(question["length"] * rng.uniform(0.5, 1.5) * (1 + 0.3 * step / run.steps))
        sentences = rng.choices(question["style"], k=count)
        text = " ".join(
            s.format(*rng.sample([rng.choice(question["words"]), rng.randrange(500)], 2)) for s in sentences
        )
        answer = question["truth"] if is_right else 1000 + rng.randrange(6)
        rows.append(
            {
                "input": f"{source} {number}: count the {' and '.join(question['words'])}.",
                "output": f"{text}\nThe answer is \\boxed{{{answer}}}",
                "gts": str(question["truth"]),
                "score": is_right + 0.1 * (run.is_shaped and rng.random() < 0.8 + 0.15 * step / run.steps),
                "step": step,
                run.verdict: is_right,
                run.source: source,
                "finish_reason": "length" if rng.random() < 0.01 else "stop",
                "latency": round(rng.lognormvariate(0, 0.5), 3),
            }
        )
    return rows


def write_run(folder: Path, kind: str, seed: int) -> Run:
    """`kind` is a key of INCIDENTS, or healthy."""
    run, wander = Run.of(seed), 0.0
    rng = run.rng
    for step in range(1, run.steps + 1):
        wander = 0.8 * wander + rng.gauss(0, 0.05)
        skill = LEARNING[run.learning](step / run.steps) + wander
        overfit = (kind == "overfitting") * 2 * max(0, step - run.onset) / (run.steps - run.onset)
        is_remixed = kind == "new_mix" and step >= run.onset
        weights = [4 if is_remixed and source == run.sources[1] else 1 for source in run.sources]
        rows = []
        for number in rng.sample(range(3000), run.prompts):
            group = _group(run, step, number, rng.choices(run.sources, weights)[0], skill + overfit, run.group_size)
            for row in group if kind in INCIDENTS else ():
                INCIDENTS[kind].alter(run, row, group)
            rows += group
        _write(folder / "rollout_data" / f"{step}.jsonl", rows)
        if step % (run.steps // 5) == 0:
            held_out = [(3000 + number, run.sources[number % len(run.sources)]) for number in range(HELD_OUT)]
            rows = [row for question in held_out for row in _group(run, step, *question, skill - overfit / 2, 1)]
            _write(folder / "validation_data" / f"{step}.jsonl", rows)
    return run


def _write(path: Path, rows: list[dict]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text("".join(json.dumps(row) + "\n" for row in rows), encoding="utf-8")
