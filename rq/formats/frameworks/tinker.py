"""tinker-cookbook's training summaries, which have text only if the environment logs it, and its benchmarks."""

from collections.abc import Iterator

from rq.conversation.messages import ChatTurn, render_output
from rq.core.jsontext import as_text
from rq.core.report import Row
from rq.core.values import natural_key
from rq.formats.layout import Layout, has
from rq.formats.records import Record
from rq.formats.source import Source


def _turns(steps: list[Row]) -> Iterator[ChatTurn]:
    for step in steps:
        logs = step.get("logs") or {}
        said = [as_text(logs["assistant_content"])] if logs.get("assistant_content") else []
        said += [f"<tool_call>\n{call}\n</tool_call>" for call in _numbered(logs, "tool_call_")]
        if said:
            yield ChatTurn("assistant", "\n".join(said))
        yield from (ChatTurn("tool", result) for result in _numbered(logs, "tool_result_"))


def _numbered(logs: Row, prefix: str) -> list[str]:
    return [as_text(logs[key]) for key in sorted(logs, key=natural_key) if key.startswith(prefix)]


def _finish_summary(record: Record, source: Source) -> None:
    steps = record.extra.get("steps") or []
    if record.output is None and (turns := list(_turns(steps))):
        record.output, record.known = render_output(turns)
    elif record.output is None:
        source.note("tinker saves text only if the environment logs it. --map output=steps.0.logs.KEY reads a log")
    record.tokens = sum(step.get("ac_len") or 0 for step in steps) if steps else None
    last_metrics = (steps[-1].get("metrics") if steps else None) or {}
    stops = [key.removeprefix("stop/") for key, value in last_metrics.items() if key.startswith("stop/") and value]
    record.stop_reason = next(iter(stops), None)
    if record.split == "val":  # Each evaluation numbers its own groups
        record.group_id = f"{record.extra.get('split')}/{record.group_id}"


def _finish_benchmark(record: Record, _: Source) -> None:
    counts = [turn.get("token_count") for turn in record.extra["turns"] if turn.get("role") == "assistant"]
    record.tokens = sum(filter(None, counts)) or None


TINKER = Layout(
    "tinker",
    has("traj_idx", "group_idx", "total_reward"),
    {"score": "total_reward", "step": "iteration", "group_id": "group_idx"},
    finish=_finish_summary,
    needs_output=False,
)

TINKER_BENCHMARK = Layout(
    "tinker-benchmark",
    has("benchmark", "turns", "reward"),
    {"messages": "turns", "score": "reward"},
    finish=_finish_benchmark,
    needs_output=False,
    split="val",
)
