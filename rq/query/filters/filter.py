"""The filters that every command shares, checked and resolved into one immutable value."""

from collections.abc import Iterable
from typing import Any, NamedTuple, TypedDict

from rq.core.errors import QueryError, nearest
from rq.core.jsontext import valid_text
from rq.query.filters.ranges import Choice, parse_scores, parse_steps

SCOPES = ("output", "input", "any", "model")
Texts = str | Iterable[str] | None
Numbers = str | float | Iterable[str | float] | None


class Filters(TypedDict, total=False):
    """The keywords of the Python API. Names and values are those of the flags."""

    run: Texts
    split: Texts
    step: Numbers
    score: Numbers
    reqid: Texts
    group: Texts
    prompt: Texts
    contains: Texts
    without: Texts
    regex: Texts
    not_regex: Texts
    search: Texts
    in_: str | None
    ignore_case: bool
    where: Texts


class AllOf(tuple[str, ...]):
    """A repeated --step or --score. Each must hold, where a list means any."""


class TextTest(NamedTuple):
    text: str
    is_regex: bool
    is_wanted: bool


class Filter(NamedTuple):
    runs: tuple[str, ...] = ()
    splits: tuple[str, ...] = ()
    steps: tuple[Choice, ...] = ()
    scores: tuple[Choice, ...] = ()
    request_ids: tuple[str, ...] = ()
    groups: tuple[str, ...] = ()
    prompts: tuple[str, ...] = ()
    where: tuple[str, ...] = ()
    texts: tuple[TextTest, ...] = ()
    searches: tuple[str, ...] = ()
    scope: str = "output"
    ignore_case: bool = False
    ids: tuple[str, ...] = ()  # Whole rollout ids
    with_earlier_attempts: bool = False
    only_steps: tuple[int, ...] | None = None  # Refs, in the order to list them

    @property
    def takes_whole_steps(self) -> bool:
        by_row = (self.scores, self.request_ids, self.groups, self.prompts, self.where, self.texts, self.searches)
        return not (any(by_row) or self.ids)


def parse_filter(filters: Filters, text: str | None = None, query: str | None = None) -> Filter:
    """`text` is one more --contains, and `query` the first --search."""
    given: dict[str, Any] = {"in_" if name == "in" else name: value for name, value in filters.items()}
    if unknown := given.keys() - Filters.__optional_keys__:
        name = min(unknown)
        raise QueryError(f"there is no filter named {name}. {nearest(name, Filters.__optional_keys__)}")

    def each(name: str) -> tuple[str, ...]:
        value = given.get(name)
        values = (
            () if value is None else value if isinstance(value, Iterable) and not isinstance(value, str) else [value]
        )
        first = {"contains": text, "search": query}.get(name)
        texts = tuple(map(str, values if first is None else (first, *values)))
        if any(valid_text(typed) != typed for typed in texts):
            raise QueryError(f"the value of --{name.replace('_', '-')} is not valid UTF-8")
        return texts

    def choices(name: str) -> tuple[str, ...]:
        return each(name) if isinstance(given.get(name), AllOf | None) else (",".join(each(name)),)

    scope = given.get("in_") or "output"
    if scope not in SCOPES:
        raise QueryError(f"--in takes {', '.join(SCOPES)}, not {scope}")
    if wrong := set(each("split")) - {"train", "val"}:
        raise QueryError(f"--split takes train or val, not {min(wrong)}")
    if not all(text.replace("-", "").strip() for name in ("reqid", "group", "prompt") for text in each(name)):
        raise QueryError("an id can't be empty")
    kinds = {"contains": (False, True), "regex": (True, True), "without": (False, False), "not_regex": (True, False)}
    return Filter(
        runs=each("run"),
        splits=each("split"),
        steps=tuple(map(parse_steps, choices("step"))),
        scores=tuple(map(parse_scores, choices("score"))),
        request_ids=each("reqid"),
        groups=each("group"),
        prompts=each("prompt"),
        where=each("where"),
        texts=tuple(TextTest(text, *kind) for name, kind in kinds.items() for text in each(name)),
        searches=each("search"),
        scope=scope,
        ignore_case=bool(given.get("ignore_case")),
    )
