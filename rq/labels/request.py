"""What `label` was asked to do, and what it answers."""

from dataclasses import dataclass
from typing import Any, NamedTuple

from rq.core.errors import QueryError
from rq.core.mask import Mask
from rq.core.report import Kind, Report
from rq.labels.verdicts import plain_choice
from rq.query.filters.filter import Filter
from rq.query.ordering import Order
from rq.query.runner import QueryRunner

_KINDS = {
    "name": Kind.TEXT,
    **dict.fromkeys(("labelled", "removed", "skipped", "failed", "unmatched"), Kind.INTEGER),
    **dict.fromkeys(("compared", "scores_changed", "signs_changed"), Kind.INTEGER),
    "score_ids": Kind.JSON,
    "sign_ids": Kind.JSON,
}


@dataclass(frozen=True)
class LabelRequest:
    name: str | None = None
    value: Any = None  # Or a function
    note: str | None = None
    remove: bool = False
    from_: str | None = None
    on: str | None = None
    with_: str | None = None
    judge: str | None = None
    model: str | None = None
    base_url: str | None = None
    again: bool = False
    timeout: float | None = None
    choices: tuple[str, ...] = ()
    show: tuple[str, ...] = ()
    against: str | None = None

    def __post_init__(self) -> None:
        given = {"a VALUE": self.value, "--remove": self.remove or None, "--with": self.with_, "--judge": self.judge}
        sources = [
            word
            for word, value in (given | {"--from": self.from_, "--against": self.against}).items()
            if value is not None
        ]
        if len(sources) > 1:
            raise QueryError(f"label takes {sources[0]} or {sources[1]}, not both")
        if self.from_ is not None and self.name is not None:
            raise QueryError("--from takes the names from the file's columns, so it needs no NAME")
        if self.from_ is None and (self.name is None) != (not sources):
            raise QueryError("label takes a NAME, and with it a VALUE, --with, --judge, --against or --remove")
        is_computed = self.with_ is not None or self.judge is not None or callable(self.value)
        for flag, value, applies, to_what in (
            ("--note", self.note, {*sources} & {"a VALUE", "--with", "--from"}, "a VALUE, --with or --from"),
            ("--on", self.on, self.from_, "--from"),
            ("--model", self.model, self.judge is not None, "--judge"),
            ("--choices", self.choices or None, self.judge is not None, "--judge"),
            ("--show", self.show or None, self.judge is not None, "--judge"),
            ("--base-url", self.base_url, self.judge is not None, "--judge"),
            ("--again", self.again or None, is_computed, "--with or --judge"),
            ("--timeout", self.timeout, is_computed and not callable(self.value), "--with or --judge"),
        ):
            if value is not None and not applies:
                raise QueryError(f"{flag} goes with {to_what}")
        if self.choices and not 1 < len(self.choices) == len(set(map(plain_choice, self.choices))):
            raise QueryError("--choices takes two or more different words, as in --choices gave_up,wrong_tool,other")
        if self.timeout is not None and not 0 < self.timeout < 1e6:
            raise QueryError(f"--timeout takes a number of seconds, not {self.timeout:g}")


class LabelJob(NamedTuple):
    """The database to label, and which of its rollouts."""

    runner: QueryRunner
    chosen: Filter
    order: Order
    mask: Mask  # For what a judge is sent. The runner has none, since joins and functions need the true text


class Labelled(Report):
    """What `label` did, with a row for each label's name."""

    def __init__(self) -> None:
        super().__init__(_KINDS)

    def add(self, name: str, **counts: object) -> None:
        nothing = {"labelled": 0, "removed": 0, "skipped": 0, "failed": 0, "unmatched": 0}
        self.append(dict.fromkeys(_KINDS) | {"name": name} | nothing | counts)
