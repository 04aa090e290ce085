"""NeMo-RL's training and evaluation dumps, and NeMo Gym's rollouts."""

from itertools import chain, cycle
from typing import Any

from rq.conversation.messages import as_turns, split_templated
from rq.core.report import Row
from rq.core.values import dig
from rq.formats.layout import Layout, are_lists, repeated_value
from rq.formats.records import Record
from rq.formats.source import Source


def _unwrapped(line: Row, _: Source) -> list[Row]:
    row = {key: value[0] if isinstance(value, list) and len(value) == 1 else value for key, value in line.items()}
    turns = [row["content"]] if isinstance(row["content"], str) else row["content"]
    if not any(isinstance(turn, dict) for turn in turns):  # Training dumps drop the roles
        opening = _opening_roles(turns)
        roles = chain(opening, cycle(["assistant", "environment"]))
        row["content"] = [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
        asked = as_turns(row["content"][: len(opening)]) or []
        row["prompt"] = "\n".join(turn.text for turn in asked) if asked else None
    return [row]


def _opening_roles(turns: list[Any]) -> list[str]:
    """Return the roles of the texts before the model's first. The chat template shows whether a system prompt leads."""
    asks = [isinstance(turn, str) and split_templated(turn)[0] is not None for turn in turns[:2]]
    if len(turns) > 2 and asks == [False, True]:
        return ["system", "user"]
    return ["user"] if len(turns) > 1 else []


def _finish(record: Record, _: Source) -> None:
    if isinstance(mask := record.extra.get("token_loss_mask"), list):
        trained = [bool(flag) for flag in mask]
        record.tokens = sum(trained)
        if record.advantage is None:
            record.advantage = repeated_value(record.extra.get("advantages"), trained)


def _take_task(record: Record) -> None:
    """Take the task from the metadata where the input is empty, as it is for an agent that builds its own prompt."""
    if record.input:
        return
    task = dig(record.extra, "responses_create_params.metadata") or {}
    if task.get("problem_statement"):
        record.input = f"user\n{task['problem_statement']}"
    if task.get("instance_id"):
        record.task = str(task["instance_id"])
        if (record.request_id or "").endswith(record.task):  # All its rollouts have that
            record.request_id = None


def _finish_gym(record: Record, source: Source) -> None:
    _take_task(record)
    if failure := record.extra.get("_ng_failure_class"):
        record.score, record.stop_reason = None, str(failure)
        source.note("failed attempts are unscored, since their reward is a placeholder that NeMo Gym doesn't count")


NEMO_RL = Layout(
    "nemo-rl",
    lambda row, _: {"content", "idx"} <= row.keys() and ("rewards" in row or "input_lengths" in row),
    # With dynamic sampling, `rewards` is the unfiltered batch's and doesn't line up with the text
    {"messages": "content", "score": "filtered_rewards rewards"},
    rows=_unwrapped,
    finish=_finish,
    is_trainer=True,
)

NEMO_RL_EVAL = Layout(
    "nemo-rl-eval",
    lambda row, _: are_lists(row, "evaluation_data"),
    rows=lambda saved, _: saved["evaluation_data"],
    step_in_path=(),
    files_are_numbered=False,
    split="val",
)

NEMO_GYM = Layout(
    "nemo-gym",
    lambda row, _: "responses_create_params" in row and ("response" in row or "reward" in row),
    {
        "input": "responses_create_params.input",
        "output": "response.output",
        "score": "reward reward_components",
        "request_id": "_ng_rollout_id response.id",
        "group_id": "_ng_task_index",
        "ground_truth": "expected_answer answer",
        "stop_reason": "response.incomplete_details.reason response.status",
        "tokens": "response.usage.output_tokens",
    },
    finish=_finish_gym,
    needs_output=False,
    step_in_path=(),
    files_are_numbered=False,
)
