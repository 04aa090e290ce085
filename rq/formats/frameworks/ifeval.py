"""IFEval's results. It grades the same responses twice, in a strict file and in a loose one."""

from rq.formats.layout import Layout, has
from rq.formats.records import Record
from rq.formats.source import Source

_FILES = ("eval_results_loose", "eval_results_strict")  # The later one is kept


def _finish(record: Record, source: Source) -> None:
    if source.stem in _FILES:
        record.twin = source.occurrence(f"{record.input}\0{record.output}")
        record.twin_rank = _FILES.index(source.stem)


IFEVAL = Layout(
    "ifeval",
    has("follow_all_instructions", "prompt", "response"),
    {"score": "follow_all_instructions"},
    finish=_finish,
    files_are_numbered=False,
    split="val",
)
