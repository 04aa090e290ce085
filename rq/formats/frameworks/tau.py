"""tau-bench and tau2-bench. The user is simulated, so only the task's id says which trials belong together."""

from collections.abc import Iterator

from rq.core.report import Row
from rq.core.values import dig
from rq.formats.layout import Layout, has
from rq.formats.location import give_own_run
from rq.formats.records import Record, cut_after
from rq.formats.source import Source


def _simulations(results: Row, source: Source) -> Iterator[Row]:
    tasks = {task["id"]: task for task in results.get("tasks") or []}
    domain, model = dig(results, "info.environment_info.domain_name"), dig(results, "info.agent_info.llm")
    give_own_run(source, source.stem)
    for simulation in results["simulations"]:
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
)

TAU2 = Layout(
    "tau2",
    lambda row, _: dig(row, "simulations.0.task_id") is not None,
    {"score": "reward_info.reward", "request_id": "id", "task": "task_id"},
    rows=_simulations,
    finish=_finish_simulation,
    needs_output=False,
)
