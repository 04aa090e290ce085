"""EvalPlus's results: one object, with a list of graded solutions for each task."""

from collections.abc import Iterator

from rq.core.report import Row
from rq.core.values import dig
from rq.formats.layout import Layout
from rq.formats.source import Source


def _is_results(results: Row, _: Source) -> bool:
    tasks = results.get("eval")
    return isinstance(tasks, dict) and dig(next(iter(tasks.values()), None), "0.base_status") is not None


def _solutions(results: Row, _: Source) -> Iterator[Row]:
    for solutions in results["eval"].values():
        for solution in solutions:
            # With --base-only the extra tests have no status
            has_passed = solution["base_status"] == "pass" and solution.get("plus_status") in ("pass", None)
            yield solution | {"score": has_passed}


EVALPLUS = Layout(
    "evalplus",
    _is_results,
    {"output": "solution", "task": "task_id", "ground_truth": ""},
    rows=_solutions,
    files_are_numbered=False,
    split="val",
)
