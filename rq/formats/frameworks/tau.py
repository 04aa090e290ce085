"""tau-bench and tau2-bench. The user is simulated, so only the task's id says which trials belong together."""

import os
from collections.abc import Iterator
from dataclasses import replace
from functools import lru_cache

from rq.core.report import Row
from rq.core.values import dig
from rq.formats.containers.json_stream import json_values
from rq.formats.layout import Layout, has
from rq.formats.location import give_own_run
from rq.formats.records import Record, cut_after
from rq.formats.source import Source


def _simulations(results: Row, source: Source) -> Iterator[Row]:
    give_own_run(source, source.stem)
    return _with_tasks(results["simulations"], results)


def _simulation_in_a_folder(simulation: Row, source: Source) -> Iterator[Row]:
    results = source.beside("../results.json")
    return _with_tasks([simulation], _load(results, os.path.getmtime(results)) if os.path.isfile(results) else {})


@lru_cache(maxsize=1)
def _load(path: str, changed_at: float) -> Row:
    value = next(json_values(Source(path)), None)
    return value.data if value and isinstance(value.data, dict) else {}


def _with_tasks(simulations: list[Row], results: Row) -> Iterator[Row]:
    tasks = {task["id"]: task for task in results.get("tasks") or []}
    domain, model = dig(results, "info.environment_info.domain_name"), dig(results, "info.agent_info.llm")
    for simulation in simulations:
        yield {"domain": domain, "model": model, "task": tasks.get(simulation.get("task_id"))} | simulation


def _finish_simulation(record: Record, _: Source) -> None:
    cut_after(record, 1)  # The agent's greeting is canned
    if record.extra["domain"]:
        record.task = f"{record.extra['domain']}/{record.task}"


TAU_BENCH = Layout(
    "tau-bench",
    has("task_id", "trial", "reward", "traj"),
    {"messages": "traj", "task": "task_id"},
    finish=lambda _, source: give_own_run(source, source.stem),
    needs_output=False,
    split="val",
)

TAU2 = Layout(
    "tau2",
    lambda row, _: dig(row, "simulations.0.task_id") is not None,
    {"score": "reward_info.reward", "request_id": "id", "task": "task_id"},
    rows=_simulations,
    finish=_finish_simulation,
    needs_output=False,
    split="val",
)

TAU2_SIMULATION = replace(
    TAU2,
    name="tau2-simulation",
    recognise=has("id", "task_id", "termination_reason", "reward_info", "messages"),
    rows=_simulation_in_a_folder,
    files_are_numbered=False,
    is_rollout_folder=lambda folder, stem: folder == "simulations",
)
