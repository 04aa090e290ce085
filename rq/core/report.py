"""Rows with typed columns, as every analysis returns them and every printer takes them."""

from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from typing import Any

from rq.core.errors import QueryError
from rq.core.wording import nearest

Row = dict[str, Any]  # JSON data


class Kind(Enum):
    """What a column holds, which decides how it is drawn, sorted and stored."""

    TEXT = auto()
    ID = auto()  # One of rq's own, which a prefix stands for
    PROMPT = auto()
    STEP = auto()
    INTEGER = auto()
    NUMBER = auto()
    METRIC = auto()  # A number of any scale, such as a KL or a learning rate
    LENGTH = auto()  # A number of characters, which interpolation can leave with a fraction
    SHARE = auto()  # From 0 to 1
    SIGNED = auto()  # A number whose sign is the point
    SIGNED_SHARE = auto()  # A difference of shares, in a table on a screen or a page
    BOOLEAN = auto()
    JSON = auto()
    MESSAGES = auto()  # A list of chat messages
    UNKNOWN = auto()  # Whatever the dump has


Kinds = Mapping[str, Kind]  # By column, in order
RUN_AND_SPLIT: Kinds = {"run": Kind.TEXT, "split": Kind.TEXT}


class Report(list[Row]):
    """The rows of an analysis, with the kinds of its columns and notes that say why a value is None."""

    def __init__(self, kinds: Kinds) -> None:
        super().__init__()
        self.kinds = kinds
        self.notes: list[str] = []
        self.left_out = 0  # Rows beyond a limit, or outside a sample

    @property
    def columns(self) -> list[str]:
        return list(self.kinds)

    @property
    def total(self) -> int:
        return len(self) + self.left_out

    def _repr_html_(self) -> str:
        from rq.core.notebook import report_html

        return report_html(self.columns, self, self.notes)

    def row(self, *values: object) -> Row:
        return dict(zip(self.kinds, values, strict=True))

    def note(self, text: str) -> None:
        if text not in self.notes:
            self.notes.append(text)


def check_keys(names: Iterable[str], columns: Sequence[str]) -> None:
    for name in names:
        if name not in columns:
            raise QueryError(f"these rows have no key named {name}. {nearest(name, columns)}")
