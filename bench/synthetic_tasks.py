"""Synthetic maths, code and agent tasks, and a made-up policy that answers them. No model is involved."""

import json
import random
from dataclasses import dataclass, field
from functools import cache

SENTENCES = [
    "Let me work out how many {} there are.",
    "First, each of the {} counts {} times.",
    "So the {} add up to {}.",
    "Now take {} away from the {}.",
    "That leaves {} of the {}.",
    "We can check this against the {}.",
    "Half of the {} would be {}.",
    "That means the {} cost {} in all.",
    "Then the rest of the {} make {} more.",
    "Dividing the {} evenly gives {}.",
    "Note that {} is more than the {}.",
    "In other words, the {} come to {}.",
]
STATEMENTS = [
    "    {0} = sorted({1})",
    "    for item in {0}:\n        {1}.append(item * {2})",
    "    if len({0}) > {2}:\n        return {1}",
    "    {0} = [x for x in {1} if x % {2}]",
    "    {0} = sum({1}) // {2}",
    "    {0} = dict(zip({1}, range({2})))",
]
ASKS = {
    "maths": "Put your final answer in \\boxed{}.",
    "code": "Write a Python function that passes the tests.",
    "agent": "Use the tools to do what the customer wants.",
}
OTHER_ASK = "This comes from a contest, so be rigorous."  # A second data set has this too


@dataclass(frozen=True)
class Problem:
    words: list[str]
    style: list[str]
    length: float
    ease: float  # The log-odds of a right answer before training
    truth: int
    is_of_other_set: bool


@cache
def problem(number: int) -> Problem:
    rng = random.Random(number)
    words = ["".join(rng.choices("bdfgklmnprstv", k=2)) + rng.choice(["ets", "ons", "ils", "ums"]) for _ in range(3)]
    truth = rng.randrange(10 ** rng.randint(1, 4))
    return Problem(
        words, rng.sample(SENTENCES, 7), rng.lognormvariate(2.3, 0.35), rng.gauss(0, 1.3), truth, number % 3 == 0
    )


@dataclass
class Rollout:
    """An attempt, in pieces that an incident can edit before they are put together."""

    task: str
    problem: Problem
    step: int
    is_right: bool
    working: str
    answer: str  # With its mark. For code it is the program, and for an agent its last words
    calls: list[tuple[str, str, str]]  # Each tool with its argument and its reply
    score: float | None
    extra: dict = field(default_factory=dict)
    ask: str = ""
    output: str | None = None  # Set to overrule the pieces

    @property
    def text(self) -> str:
        if self.output is not None:
            return self.output
        turns = [
            f"<tool_call>\n{json.dumps({'name': name, 'arguments': {'query': argument}})}\n</tool_call>\nuser\n"
            f"<tool_response>\n{reply}\n</tool_response>\nassistant\n"
            for name, argument, reply in self.calls
        ]
        return f"{self.working}\n{''.join(turns)}{self.answer}"

    @property
    def prompt(self) -> str:
        extra_ask = f" {OTHER_ASK}" if self.problem.is_of_other_set else ""
        return f"user\nCount the {' and the '.join(self.problem.words)}.{extra_ask} {self.ask}\nassistant\n"

    def fail(self, output: str | None = None) -> None:
        self.score, self.output = 0.0, output


def prose(rng: random.Random, own: Problem, sentences: int) -> str:
    chosen = rng.choices(own.style, k=sentences)
    return " ".join(one.format(*rng.sample([rng.choice(own.words), rng.randrange(500)], 2)) for one in chosen)


def attempt(rng: random.Random, task: str, own: Problem, step: int, is_right: bool) -> Rollout:
    size = 1 + int(own.length * rng.uniform(0.6, 1.4))
    calls = []
    if task == "maths":
        answer = f"The answer is \\boxed{{{own.truth if is_right else own.truth + rng.randint(1, 9)}}}."
    elif task == "code":
        lines = [one.format(*rng.sample(own.words, 2), rng.randint(2, 99)) for one in rng.choices(STATEMENTS, k=size)]
        answer = "```python\ndef solve({}):\n{}\n    return {}\n```".format(
            own.words[0], "\n".join(lines), own.words[1]
        )
    else:
        for name in ["search"] * rng.randint(1, 3) + ["update"] + ["verify"] * (rng.random() < 0.6 + 0.3 * is_right):
            word = rng.choice(own.words)
            reply = f"Error: no record of {word}" if rng.random() < 0.04 else f"{word}: {rng.randrange(900)} in stock"
            calls.append((name, word, reply))
        answer = f"I have updated the {own.words[0]} for you."
    working = prose(rng, own, size if task == "maths" else 1 + size // 3)
    return Rollout(task, own, step, is_right, working, answer, calls, float(is_right), ask=ASKS[task])
