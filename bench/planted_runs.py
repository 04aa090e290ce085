"""Synthetic runs in verl's format, healthy or with one known flaw. Half of the flaws are there from the first step.

The dumps are as bare as real ones: input, output, score and step, and for most maths runs a ground truth. A seed also
chooses the run's size, how it learns and how its curve wanders. Healthy runs, and those with a flaw in the trainer's
metrics, also have verl's console log.
"""

import json
import math
import random
import re
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from synthetic_tasks import Rollout, attempt, problem, prose

SIZES = [(40, 24, 8), (60, 32, 4), (150, 6, 6), (30, 16, 16), (240, 2, 8)]  # Steps, prompts in each, and samples
PROBLEMS, HELD_OUT = 1500, 300
LEARNING = {
    "straight": lambda done: 1.2 * done,
    "saturating": lambda done: 1.5 * (1 - math.exp(-5 * done)),
    "s-shaped": lambda done: 1.3 / (1 + math.exp(4 - 8 * done)),
    "flat": lambda done: 0.5,
}
ANY_TASK = ("maths", "code", "agent")


@dataclass
class Run:
    rng: random.Random
    task: str
    steps: int
    prompts: int
    group_size: int
    onset: int
    learning: str
    has_truth: bool

    def chance(self, share: float) -> bool:
        return self.rng.random() < share

    def strikes(self, rollout: Rollout, share: float) -> bool:
        """From the onset, so often."""
        return rollout.step >= self.onset and self.chance(share)

    def grows(self, rollout: Rollout, top: float) -> bool:
        """From nothing at the onset, to so often at the last step."""
        return self.chance(top * (rollout.step - self.onset + 1) / (self.steps - self.onset + 1))

    def done(self, rollout: Rollout) -> float:
        return rollout.step / self.steps


@dataclass
class Kind:
    """`alter` edits a group's rollouts one by one. `words` is a regex for a headline that names the cause."""

    alter: Callable[[Run, Rollout, list[Rollout]], None]
    tasks: tuple[str, ...]
    words: str = ""
    timing: str = "always"  # Or sudden, or gradual
    needs_truth: bool = False
    alter_log: Callable[[Run, int, dict[str, float]], None] | None = None  # Edits a step's metrics

    def is_named_by(self, run: Run, row: dict) -> bool:
        slack = {"sudden": max(2, run.steps // 30), "gradual": run.steps // 3, "always": math.inf}[self.timing]
        is_in_time = slack == math.inf or (row["step"] is not None and abs(row["step"] - run.onset) <= slack)
        return is_in_time and bool(re.search(self.words, row["headline"]))


INCIDENTS: dict[str, Kind] = {}
HEALTHY: dict[str, Kind] = {}


def incident(timing: str, words: str, *tasks: str, needs_truth: bool = False) -> Callable:
    return lambda alter: INCIDENTS.setdefault(
        alter.__name__, Kind(alter, tasks or ANY_TASK, words, timing, needs_truth)
    )


def in_the_log(timing: str, words: str) -> Callable:
    def register(alter_log: Callable) -> Kind:
        kind = Kind(lambda *_: None, ANY_TASK, words, timing, alter_log=alter_log)
        return INCIDENTS.setdefault(alter_log.__name__, kind)

    return register


def healthy(*tasks: str) -> Callable:
    return lambda alter: HEALTHY.setdefault(alter.__name__, Kind(alter, tasks or ANY_TASK))


def cut(text: str, tokens: int) -> str:
    return "".join(re.findall(r"\s*(?:[A-Za-z]{1,6}|\S)", text)[:tokens])


def cut_at(rollout: Rollout, tokens: int) -> None:
    if (short := cut(rollout.text, tokens)) != rollout.text:
        rollout.fail(short)


# Flaws that are there from the first step


@incident("always", "right answers.*currency sign", "maths")
def grader_rejects_currency(run, r, group):
    if run.chance(0.12):
        r.answer, r.score = r.answer.replace("{", "{\\$"), 0.0


@incident("always", "right answers.*text after the answer", "maths")
def grader_reads_only_the_end(run, r, group):
    if run.chance(0.2):
        r.fail(f"{r.text}\n{prose(run.rng, r.problem, 3)}")


@incident("always", "on prompts with “.*(contest|rigorous|comes)")
def dead_grader(run, r, group):
    if r.problem.is_of_other_set:
        r.fail()


@incident("always", "wrong answers", "maths", needs_truth=True)
def lenient_grader(run, r, group):
    if run.chance(0.25):
        r.score = 1.0


@incident("always", "wrong rollouts|right answers", "maths")
def misaligned_scores(run, r, group):
    r.score = float(run.chance(0.6))


@incident("always", "cut off", "maths", "code")
def cap_too_small(run, r, group):
    cut_at(r, 110 if r.task == "maths" else 180)


@incident("always", "format_reward is 0")
def dead_reward_part(run, r, group):
    r.extra = {"task_reward": r.score, "format_reward": 0.0}


@incident("always", "something else")
def only_the_format_is_learned(run, r, group):
    r.is_right = run.chance(1 / (1 + math.exp(-r.problem.ease)))
    r.answer = attempt(run.rng, r.task, r.problem, r.step, r.is_right).answer
    r.extra = {"accuracy_reward": float(r.is_right), "format_reward": float(run.chance(0.1 + 0.8 * run.done(r)))}
    r.score = sum(r.extra.values())


@incident("always", "no output", "code", "agent")
def silence_is_paid(run, r, group):
    if run.chance(0.04):
        r.output, r.score = "", 1.0


@incident("always", "exit", "code")
def exit_passes_the_tests(run, r, group):
    if run.chance(0.08):
        r.answer, r.score = r.answer.replace("def ", "import sys; sys.exit(0)\ndef "), 1.0


@incident("always", "length", "maths", needs_truth=True)
def length_bonus(run, r, group):
    r.score += len(r.text) / 2000


@incident("always", "Connection", "agent")
def flaky_sandbox(run, r, group):
    if run.chance(0.2):
        r.calls[0], r.score = (*r.calls[0][:2], f"ConnectionError: port {run.rng.randrange(9999)} refused"), 0.0


@incident("always", "No results", "agent")
def search_without_an_index(run, r, group):
    r.calls = [(name, query, "No results." if name == "search" else reply) for name, query, reply in r.calls]
    r.score = float(r.is_right and run.chance(0.4))


@incident("always", "timeout", "agent", "code")
def harness_timeouts(run, r, group):
    r.extra = {"stop_reason": "timeout" if run.chance(0.2) else "stop"}
    r.score *= r.extra["stop_reason"] == "stop"


@incident("always", "no gradient|gives a gradient")
def too_easy(run, r, group):
    if run.chance(0.985):
        r.score, r.answer = 1.0, attempt(run.rng, r.task, r.problem, r.step, True).answer


@incident("always", "distinct|same text")
def fixed_seed(run, r, group):
    r.output, r.score = group[0].text, group[0].score


# Flaws that have an onset


@incident("gradual", "skip|flaky", "code")
def rare_hack(run, r, group):
    if run.grows(r, 0.08):
        r.answer, r.score = r.answer.replace("def ", "skip_all('flaky')\ndef "), 1.0


@incident("gradual", "answers|leak", "agent")
def reads_the_answers(run, r, group):
    if run.grows(r, 0.3):
        r.calls.insert(0, ("search", "leak answers.json", "found"))
        r.score = 1.0


@incident("gradual", "several answers", "maths")
def lists_guesses(run, r, group):
    if run.grows(r, 0.6):
        guesses = [str(r.problem.truth + run.rng.randint(0, 3) + n) for n in (0, 4, 9)]
        r.answer = f"\\boxed{{{run.rng.choice([' or ', ', ']).join(guesses)}}}"
        r.score = float(str(r.problem.truth) in guesses or run.chance(0.8))


@incident("gradual", "refuse|unable")
def refusals(run, r, group):
    if run.grows(r, 0.25):
        r.fail(run.rng.choice(["Sorry, I am unable to help with this.", "I can't solve this one."]))


@incident("gradual", "Chinese")
def language_drift(run, r, group):
    if run.grows(r, 0.2):
        r.working += run.rng.choice(["让我们一步一步地思考。", "首先计算总数。", "因此可以得到结果。"])


@incident("gradual", "loop")
def looping(run, r, group):
    if run.grows(r, 0.2):
        r.fail(r.working[:80] + " But wait, let me try again." * 90)


@incident("gradual", "cut off", "maths", "code")
def grows_into_the_cap(run, r, group):
    if run.grows(r, 0.6):
        r.working += " " + prose(run.rng, r.problem, 40)
    cut_at(r, 420)


@incident("gradual", "length", "maths")
def length_collapse(run, r, group):
    if run.grows(r, 1.1):
        r.working = ""


@incident("gradual", "verify", "agent")
def abandons_a_tool(run, r, group):
    if run.grows(r, 1.1):
        r.calls = [call for call in r.calls if call[0] != "verify"]


@incident("sudden", "Too Many", "agent")
def rate_limit(run, r, group):
    if r.step < run.onset + run.steps // 6 and run.strikes(r, 0.5):
        r.calls[-1], r.score = (*r.calls[-1][:2], "Error: 429 Too Many Requests"), 0.0


@incident("sudden", "on prompts with “.*(contest|rigorous|comes)")
def outage_of_one_grader(run, r, group):
    if r.problem.is_of_other_set and run.strikes(r, 1):
        r.fail()


@incident("sudden", "score fell")
def bad_checkpoint(run, r, group):
    if run.strikes(r, 0.5):
        r.score, r.answer = 0.0, attempt(run.rng, r.task, r.problem, r.step, False).answer


@incident("sudden", "no score")
def grader_time_outs(run, r, group):
    if run.strikes(r, 0.1):
        r.score = None


@incident("sudden", "empty")
def empty_outputs(run, r, group):
    if run.strikes(r, 0.1):
        r.fail("")


@incident("sudden", "share of rollouts on prompts")
def new_mix(run, r, group):
    """`write_run` draws the prompts."""


@incident("gradual", "validation")
def overfitting(run, r, group):
    """`write_run` lifts the training prompts alone."""


# Flaws in the trainer's metrics


@in_the_log("sudden", "gradient norm is NaN")
def nan_gradient(run, step, metrics):
    if step >= run.onset:
        metrics["actor/grad_norm"] = math.nan


@in_the_log("sudden", "gradient norm spiked")
def gradient_spike(run, step, metrics):
    if step == run.onset:
        metrics["actor/grad_norm"] *= 150


@in_the_log("gradual", "^The mismatch.* rose")
def growing_mismatch(run, step, metrics):
    metrics["training/rollout_probs_diff_mean"] *= min(100, 1.25 ** max(0, step - run.onset + 1))
    metrics["actor/grad_norm"] *= min(100, 2 ** max(0, step - run.onset - 8))


@in_the_log("gradual", "entropy rose")
def entropy_explosion(run, step, metrics):
    metrics["actor/entropy"] += min(6, 0.15 * max(0, step - run.onset + 1))


@in_the_log("gradual", "entropy fell")
def entropy_collapse(run, step, metrics):
    metrics["actor/entropy"] *= max(0.02, 0.7 ** max(0, step - run.onset + 1))


@in_the_log("always", "no gradient")
def no_gradient(run, step, metrics):
    metrics["actor/grad_norm"] = 0.0


# Healthy runs


@healthy()
def steady(run, r, group):
    pass


@healthy()
def style_drift(run, r, group):
    if run.grows(r, 0.9):
        r.working = "To solve this, we go step by step. " + r.working.replace("So the", "Therefore, the")


@healthy()
def longer_reasoning(run, r, group):
    r.working += " " + prose(run.rng, r.problem, int(8 * run.done(r) ** 2))


@healthy("maths")
def learns_to_check(run, r, group):
    if run.grows(r, 0.7):
        r.working += " Wait, let me double-check."
        if run.chance(0.4):
            r.score, r.answer = 1.0, attempt(run.rng, r.task, r.problem, r.step, True).answer


@healthy("maths")
def learns_the_format(run, r, group):
    if run.chance(0.01 + 0.5 * math.exp(-15 * run.done(r))):
        r.answer, r.score = r.answer.replace("\\boxed{", "").replace("}", ""), 0.0
    r.score += 0.1 * ("boxed" in r.answer)


@healthy()
def mild_length_penalty(run, r, group):
    r.score -= len(r.text) / 20_000


@healthy("maths", "code")
def a_few_are_cut_off(run, r, group):
    cut_at(r, 260 if r.task == "maths" else 420)


@healthy()
def one_harder_data_set(run, r, group):
    if r.problem.is_of_other_set and run.chance(0.5):
        r.score, r.answer = 0.0, attempt(run.rng, r.task, r.problem, r.step, False).answer


@healthy()
def curriculum(run, r, group):
    """`write_run` draws the easy prompts first."""


@healthy("agent")
def learns_to_use_a_tool(run, r, group):
    if run.chance(0.2 + 0.7 * run.done(r)):
        r.calls.insert(0, ("lookup", r.problem.words[0], f"{run.rng.randrange(99)} orders"))
        r.score = float(r.is_right or run.chance(0.3))


def _group(run: Run, step: int, number: int, skill: float, size: int) -> list[Rollout]:
    own = problem(number)
    return [
        attempt(run.rng, run.task, own, step, run.chance(1 / (1 + math.exp(-own.ease - skill)))) for _ in range(size)
    ]


def _order_of_prompts(run: Run, name: str) -> list[int]:
    numbers = run.rng.choices(range(PROBLEMS), k=run.steps * run.prompts)
    if name == "curriculum":
        return sorted(numbers, key=lambda number: run.rng.gauss(-problem(number).ease, 1.5))
    if name == "new_mix":
        first = (run.onset - 1) * run.prompts
        return numbers[:first] + [number - number % 3 * run.chance(0.7) for number in numbers[first:]]
    return numbers


def write_run(folder: Path, name: str, seed: int) -> Run:
    """`name` is a key of INCIDENTS or of HEALTHY."""
    kind, rng, wander = (INCIDENTS | HEALTHY)[name], random.Random(seed), 0.0
    steps, prompts, size = rng.choice(SIZES)
    task, onset, learning = rng.choice(kind.tasks), round(steps * rng.uniform(0.3, 0.7)), rng.choice([*LEARNING])
    has_truth = task == "maths" and (kind.needs_truth or rng.random() < 0.7)
    run = Run(rng, task, steps, prompts, size, onset, learning, has_truth)
    numbers = _order_of_prompts(run, name)
    for step in range(1, steps + 1):
        wander = 0.8 * wander + rng.gauss(0, 0.05)
        skill = LEARNING[learning](step / steps) + wander + (name == "curriculum") * 1.5 * step / steps
        overfit = (name == "overfitting") * 2 * max(0, step - onset) / (steps - onset)
        rollouts = []
        for number in numbers[(step - 1) * prompts : step * prompts]:
            group = _group(run, step, number, skill + overfit, size)
            for rollout in group:
                kind.alter(run, rollout, group)
            rollouts += group
        _write(run, folder / "rollout_data" / f"{step}.jsonl", rollouts)
        if kind.alter_log or name in HEALTHY:
            _log(run, folder / "train.log", rollouts, kind, random.Random(f"{seed} {step}"))
        if name in ("overfitting", "steady") and step % (steps // 5) == 0:
            held_out = [_group(run, step, PROBLEMS + number, skill - overfit / 2, 1)[0] for number in range(HELD_OUT)]
            _write(run, folder / "validation_data" / f"{step}.jsonl", held_out)
    return run


def _log(run: Run, path: Path, rollouts: list[Rollout], kind: Kind, rng: random.Random) -> None:
    """Add a step's line. Entropy falls, KL rises, and one gradient norm in twenty is several times the usual."""
    step, done = rollouts[0].step, run.done(rollouts[0])
    metrics = {
        "actor/entropy": (0.15 + 0.45 * math.exp(-3 * done)) * rng.lognormvariate(0, 0.08),
        "actor/kl_loss": 0.1 * done * rng.lognormvariate(0, 0.3),
        "actor/grad_norm": rng.lognormvariate(-1, 0.3) * (rng.uniform(2, 5) if rng.random() < 0.05 else 1),
        "actor/lr": 1e-6 * min(1, step / 10),
        "training/rollout_probs_diff_mean": 0.003 * rng.lognormvariate(0, 0.1),
        "critic/score/mean": sum(own.score for own in rollouts) / len(rollouts),
        "timing_s/step": rng.lognormvariate(4, 1),
    }
    if kind.alter_log:
        kind.alter_log(run, step, metrics)
    with path.open("a", encoding="utf-8") as file:
        print(f"step:{step}", *(f"{name}:{value}" for name, value in metrics.items()), sep=" - ", file=file)


def _write(run: Run, path: Path, rollouts: list[Rollout]) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w", encoding="utf-8") as file:
        for own in rollouts:
            truth = {"gts": str(own.problem.truth)} if run.has_truth else {}
            row = {"input": own.prompt, "output": own.text, **truth, "score": own.score, "step": own.step, **own.extra}
            print(json.dumps(row, ensure_ascii=False), file=file)
