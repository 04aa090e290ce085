"""The ways to call a user's function: with a Rollout, or as verl or TRL calls a reward function."""

import inspect
from collections.abc import Callable
from functools import reduce
from operator import or_
from types import SimpleNamespace
from typing import Any, NamedTuple

from rq.conversation.own_messages import own_prompt
from rq.conversation.parts import TURN, unpacked
from rq.conversation.templates import is_templated
from rq.core.errors import QueryError
from rq.core.report import Kind, Row
from rq.query.fields.field import RECORD_FIELDS, Field
from rq.query.listing import PARTS_FIELD, labels_field
from rq.query.whole_rollouts import FIELDS_FOR_MESSAGES, LAST_ROW, completion_of, labels_as_fields, prompt_of
from rq.store.connection import Connection
from rq.store.conversations import PARTS
from rq.store.record import Rollout
from rq.store.training_sets import WHOLE_ROW

_VERLS = ("data_source", "solution_str", "ground_truth", "extra_info")
_TRUTH_COLUMNS = ("ground_truth", "solution", "answer")  # Ingest doesn't keep the name that the data set had for it

_ROW_FIELD = Field("(row)", Kind.JSON, WHOLE_ROW, f"'[' || {WHOLE_ROW} || ']'", frozenset({"object"}))


class Signature(NamedTuple):
    keywords: Callable[[list[Row]], Row] | None  # Makes the arguments for some rollouts. None if it takes a Rollout
    takes_lists: bool = False  # Then it gets a whole group at once, and returns a list

    def fields(self, db: Connection) -> list[Field]:
        """The fields to load for a call."""
        if self.keywords is None:
            return [*RECORD_FIELDS.values(), PARTS_FIELD]
        return [
            RECORD_FIELDS["ground_truth"],
            RECORD_FIELDS["step"],
            *FIELDS_FOR_MESSAGES,
            labels_field(db),
            _ROW_FIELD,
        ]


def signature_of(function: Callable[..., Any]) -> Signature:
    """Tell from its parameters how a function wants to be called."""
    try:
        signature = inspect.signature(function)
    except ValueError:  # A built-in need not say
        return Signature(None)
    names = signature.parameters.keys()
    if "completions" in names:
        return Signature(_as_trl_does, takes_lists=True)
    if names & {f"{name}s" for name in _VERLS}:
        return Signature(_as_verl_does_in_batches, takes_lists=True)
    if "solution_str" in names or (_takes_any_keyword(signature) and (len(names) == 1 or names & set(_VERLS))):
        return Signature(lambda rollouts: _as_verl_does(rollouts[0]))
    try:
        signature.bind(None)
    except TypeError:
        wanted = "a rollout, verl's solution_str or solution_strs, or TRL's completions"
        raise QueryError(f"the function must take {wanted}, and not ({', '.join(names)})") from None
    return Signature(None)


def caller_of(function: Callable[..., Any], how: Signature) -> Callable[[list[Row]], Any]:
    """Wrap a function so that it can be called with a list of rollouts. It gets only the keywords that it takes."""
    keywords = how.keywords
    if keywords is None:
        return lambda rollouts: function(Rollout.of(rollouts[0], rollouts[0][PARTS]))
    signature = inspect.signature(function)
    takes_any, names = _takes_any_keyword(signature), signature.parameters
    return lambda rollouts: function(**{k: v for k, v in keywords(rollouts).items() if takes_any or k in names})


def _takes_any_keyword(signature: inspect.Signature) -> bool:
    return any(parameter.kind is parameter.VAR_KEYWORD for parameter in signature.parameters.values())


def _columns(rollout: Row) -> Row:
    """Return the rollout's row of the data set, under its labels and the dump's other fields, which stand in for it."""
    row, labels, extra = rollout[_ROW_FIELD.name] or {}, labels_as_fields(rollout), rollout["extra"]
    infos = [own["extra_info"] for own in (row, labels, extra) if isinstance(own.get("extra_info"), dict)]
    known = row | labels
    columns = known | {key: value for key, value in extra.items() if value is not None or key not in known}
    return columns | ({"extra_info": reduce(or_, infos)} if infos else {})


def _as_verl_does(rollout: Row) -> Row:
    """verl scores an episode of several rows by its last, and adds two keys of its own to `extra_info`."""
    columns = _columns(rollout)
    info = columns["extra_info"] if isinstance(columns.get("extra_info"), dict) else columns
    turns = sum(kind == TURN for kind, *_ in unpacked(rollout[PARTS]))
    added = {
        "num_turns": columns.get("num_turns", 2 * max(1, turns)),
        "rollout_reward_scores": {},
    }  # It counts both sides
    return {
        "data_source": columns.get("data_source", info.get("data_source")),
        "solution_str": rollout.get(LAST_ROW, rollout)["output"],
        "ground_truth": rollout["ground_truth"],
        "extra_info": added | info,
    }


def _as_verl_does_in_batches(rollouts: list[Row]) -> Row:
    each = list(map(_as_verl_does, rollouts))
    return {f"{name}s": [own[name] for own in each] for name in _VERLS}


def _as_trl_does(rollouts: list[Row]) -> Row:
    """TRL passes a list for each column, and messages if its data set has them, as a templated prompt shows."""
    first = rollouts[0]
    is_chat = first["input"] and (own_prompt(first["extra"], first["input"]) or is_templated(first["input"]))
    rows = [dict.fromkeys(_TRUTH_COLUMNS, own["ground_truth"]) | _columns(own) for own in rollouts]
    names = dict.fromkeys(name for row in rows for name in row if name not in ("prompt", "completion"))
    return (
        {"completion_ids": [None] * len(rollouts)}
        | {name: [row.get(name) for row in rows] for name in names}
        | {
            "prompts": [prompt_of(own) if is_chat else own["input"] for own in rollouts],
            "completions": [completion_of(own) if is_chat else own["output"] for own in rollouts],
            "ground_truth": [own["ground_truth"] for own in rollouts],
            "trainer_state": SimpleNamespace(global_step=first["step"]),
            "log_extra": _ignore,
            "log_metric": _ignore,
        }
    )


def _ignore(*_: object, **__: object) -> None:
    pass
