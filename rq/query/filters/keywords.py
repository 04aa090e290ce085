"""Every filter, declared once: its keyword in Python, its flag and help, and what it adds to a Filter."""

import re
from collections.abc import Callable, Container, Iterable, Mapping
from functools import partial
from typing import Annotated, NamedTuple, TypedDict

from rq.core.errors import QueryError
from rq.core.jsontext import valid_text
from rq.core.values import one_or_many
from rq.core.wording import nearest
from rq.query.filters.conditions import Condition, GroupIds, PromptIds, RequestIds, RolloutIds, Scores, Tool, Where
from rq.query.filters.filter import SCOPES_OF_PARTS, Filter, TextTest
from rq.query.filters.ranges import parse_steps

SPLITS = ("train", "val")
SCOPES = ("output", "input", "any", *SCOPES_OF_PARTS)
_ABOUT_SCOPES = f"Where text filters look: output (the default), {', '.join(SCOPES[1:-1])} or {SCOPES[-1]}."
_INLINE_FLAGS = {re.IGNORECASE: "i", re.MULTILINE: "m", re.DOTALL: "s", re.VERBOSE: "x"}

Regex = str | re.Pattern[str]
Strings = str | Iterable[str] | None
Regexes = Regex | Iterable[Regex] | None
Numbers = str | float | Iterable[str | float] | None
Apply = Callable[[Filter, tuple[str, ...]], Filter]


class AllOf(tuple[str, ...]):
    """The values of a repeated --step or --score, all of which must hold. A plain list means any of them."""


class Flag(NamedTuple):
    metavar: str | None  # None for a switch
    help: str
    apply: Apply
    means_any: bool = False  # Of several values, so that an empty list selects nothing
    is_range: bool = False  # A list is one value with commas
    repeats: bool = True
    choices: tuple[str, ...] = ()
    short: str | None = None


def _runs(chosen: Filter, values: tuple[str, ...]) -> Filter:
    return chosen._replace(runs=values)


def _splits(chosen: Filter, values: tuple[str, ...]) -> Filter:
    return chosen._replace(splits=values)


def _steps(chosen: Filter, values: tuple[str, ...]) -> Filter:
    return chosen._replace(steps=tuple(map(parse_steps, values)))


def _each(condition: Callable[[str], Condition]) -> Apply:
    return lambda chosen, values: chosen._replace(conditions=(*chosen.conditions, *map(condition, values)))


def _ids(help: str, condition: Callable[[tuple[str, ...]], Condition]) -> Flag:
    return Flag("ID", help, lambda chosen, values: chosen.with_condition(condition(values)), means_any=True)


def _texts(chosen: Filter, values: tuple[str, ...], is_regex: bool = False, is_wanted: bool = True) -> Filter:
    return chosen._replace(texts=(*chosen.texts, *(TextTest(text, is_regex, is_wanted) for text in values)))


def _searches(chosen: Filter, values: tuple[str, ...]) -> Filter:
    return chosen._replace(searches=values)


def _scope(chosen: Filter, values: tuple[str, ...]) -> Filter:
    return chosen._replace(scope=values[-1])


def _ignoring_case(chosen: Filter, _: tuple[str, ...]) -> Filter:
    return chosen._replace(ignore_case=True)


class FilterKeywords(TypedDict, total=False):
    run: Annotated[Strings, Flag("NAME", "A run, or a glob. Repeatable.", _runs, means_any=True)]
    split: Annotated[Strings, Flag("train|val", "A split.", _splits, means_any=True, choices=SPLITS)]
    step: Annotated[
        Numbers, Flag("STEPS", "10, 10..20, 10.., ..20, 1,5,9, '>10' or last.", _steps, means_any=True, is_range=True)
    ]
    score: Annotated[
        Numbers,
        Flag("SCORES", "1, 0..0.5, -1..0, '>0.5', '<=0' or none.", _each(Scores), means_any=True, is_range=True),
    ]
    reqid: Annotated[Strings, _ids("A request id or its prefix, in any case, with or without hyphens.", RequestIds)]
    id: Annotated[Strings, _ids("Rollout ids or their prefixes, with commas between.", RolloutIds)]
    group: Annotated[Strings, _ids("Group ids, likewise.", GroupIds)]
    prompt: Annotated[Strings, _ids("Prompt ids, likewise.", PromptIds)]
    contains: Annotated[Strings, Flag("TEXT", "Has this exact text. Repeatable, like the five below.", _texts)]
    without: Annotated[Strings, Flag("TEXT", "Lacks this exact text.", partial(_texts, is_wanted=False))]
    regex: Annotated[Regexes, Flag("REGEX", "Matches this PCRE pattern.", partial(_texts, is_regex=True), short="-e")]
    not_regex: Annotated[
        Regexes, Flag("REGEX", "Doesn't match this pattern.", partial(_texts, is_regex=True, is_wanted=False))
    ]
    search: Annotated[Strings, Flag("QUERY", "Matches this word search.", _searches)]
    where: Annotated[
        Strings, Flag("EXPR", "A SQL condition on columns and fields: 'acc = 0 and chars > 5000'.", _each(Where))
    ]
    tool: Annotated[Strings, Flag("NAME", "Called this tool. Repeatable.", _each(Tool))]
    in_: Annotated[str | None, Flag("SCOPE", _ABOUT_SCOPES, _scope, repeats=False, choices=SCOPES)]
    ignore_case: Annotated[bool, Flag(None, "Text filters ignore case.", _ignoring_case, repeats=False, short="-i")]


FLAGS: dict[str, Flag] = {name: hint.__metadata__[0] for name, hint in FilterKeywords.__annotations__.items()}


def flag_name(keyword: str) -> str:
    return "--" + keyword.rstrip("_").replace("_", "-")


def parse_filter(keywords: Mapping[str, object], text: str | None = None, query: str | None = None) -> Filter:
    """Check keywords and make a filter of them. `text` is one more --contains, and `query` is the first --search."""
    given = {"in_" if name == "in" else name: value for name, value in keywords.items()}
    if unknown := given.keys() - FLAGS.keys():
        raise QueryError(f"there is no filter named {min(unknown)}. {nearest(min(unknown), FLAGS)}")
    for name, first in (("contains", text), ("search", query)):
        given[name] = one_or_many(first) + one_or_many(given.get(name))
    chosen = Filter()
    for name, flag in FLAGS.items():
        value = given.get(name)
        if value is None or not (flag.repeats or value):
            continue
        values = tuple(_as_typed(name, each) for each in one_or_many(value))
        if values and flag.is_range and not isinstance(value, AllOf):
            values = (",".join(values),)
        if values:
            chosen = flag.apply(chosen, values)._replace(typed=(*chosen.typed, *((name, own) for own in values)))
        elif flag.means_any:
            chosen = chosen._replace(only_steps=())
    return chosen


def as_arguments(chosen: Filter, but: Container[str] = ()) -> list[str]:
    """The command-line arguments that give a filter, leaving out the keywords in `but`."""
    arguments = []
    for name, value in chosen.typed:
        if name not in but:
            arguments += [flag_name(name), value] if FLAGS[name].metavar else [flag_name(name)]
    return arguments


def regex_text(regex: Regex) -> str:
    """The text of a regex. The flags of a compiled pattern are written into it."""
    if not isinstance(regex, re.Pattern):
        return regex
    if not isinstance(regex.pattern, str):
        raise QueryError("a regex must be text, not bytes")
    letters = "".join(letter for flag, letter in _INLINE_FLAGS.items() if regex.flags & flag)
    return f"(?{letters}){regex.pattern}" if letters else regex.pattern


def _as_typed(name: str, value: object) -> str:
    flag = FLAGS[name]
    if isinstance(value, re.Pattern) and flag.metavar == "REGEX":
        value = regex_text(value)
    if isinstance(value, re.Pattern | bytes):
        raise QueryError(f"{flag_name(name)} takes text, not {value!r}")
    typed = str(value)
    if valid_text(typed) != typed:
        raise QueryError(f"the value of {flag_name(name)} is not valid UTF-8")
    if flag.choices and typed not in flag.choices:
        raise QueryError(f"{flag_name(name)} takes {', '.join(flag.choices[:-1])} or {flag.choices[-1]}, not {typed}")
    return typed
