"""The rollout record, as every command and the Python API return it."""

from dataclasses import dataclass, fields
from typing import Any

Row = dict[str, Any]


@dataclass(slots=True)
class Rollout:
    """One rollout. What its dump doesn't record is None."""

    id: str
    run: str
    split: str
    step: int | None
    score: float | None
    request_id: str | None
    group_id: str | None
    prompt_id: str | None
    advantage: float | None
    input: str | None
    output: str | None
    ground_truth: Any
    stop_reason: str | None
    tokens: int | None
    chars: int | None
    repetition: float | None
    source: str
    position: int
    extra: dict[str, Any]

    def as_dict(self) -> Row:
        """The record with the keys and values of `rq find --json`."""
        return {key: getattr(self, key) for key in RECORD_KEYS}


RECORD_KEYS = tuple(field.name for field in fields(Rollout))


class Report(list[Row]):
    """The rows of an analysis. `notes` say why a value is None; `columns` hold even if there are no rows."""

    def __init__(self, columns: list[str]) -> None:
        super().__init__()
        self.columns = columns
        self.notes: list[str] = []
        self.left_out = 0  # Rows beyond a limit

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)
