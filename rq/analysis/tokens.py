"""A rollout token by token, from whichever token arrays its dump has."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from rq.conversation import tokenizer as tokenizers
from rq.core.errors import QueryError
from rq.core.mask import Mask
from rq.core.report import Kind, Report, Row
from rq.core.token_lists import MASK_KEYS, trained_places
from rq.core.values import as_number

_MEASURES = {
    "reward": ("rewards", "token_rewards", "token_level_reward", "score"),
    "value": ("values",),
    "logprob": ("logprobs", "rollout_log_probs", "generation_logprobs", "inference_logprobs"),
    "advantage": ("advantages",),
}
_KINDS = {
    "position": Kind.INTEGER,
    "part": Kind.TEXT,
    "id": Kind.INTEGER,
    "token": Kind.TEXT,
    "special": Kind.BOOLEAN,
    "count": Kind.INTEGER,
}
_NO_MEASURES = ("tokens", "token_ids", "query_tensor", "response_tensor", "response_tokens", *MASK_KEYS)
_SHORTEST_RUN = 3


def tokens(record: Row, asked_for: str | None, used_at_ingest: str | None, mask: Mask) -> Report:
    """A row for each token. A run of one special token, such as padding, is one row with a `count`."""
    extra = _with_nodes_joined(record["extra"])
    ids, start = _sequence(extra, record["tokens"])
    if not ids:
        raise QueryError(f"rollout {record['id']} has no tokens in its dump; show it without --tokens")
    measures = _measures(extra, len(ids), start)
    report = Report(_KINDS | dict.fromkeys(measures, Kind.SIGNED))
    tokenizer_name = asked_for or (used_at_ingest and tokenizers.local_file(used_at_ingest))
    tokenizer = tokenizers.load(tokenizer_name) if tokenizer_name else None
    rows: list[Row] = [
        {"position": at, "part": "input" if at < start else "output"}
        | _spelled(token, tokenizer)
        | {"count": 1}
        | {name: values[at] for name, values in measures.items()}
        for at, token in enumerate(ids)
    ]
    if mask and tokenizer is None and not isinstance(ids[0], str):
        raise QueryError("--mask can't see into token ids. Name their tokenizer with --tokenizer")
    for row, text in zip(rows, mask.pieces([row["token"] or "" for row in rows]), strict=True):
        if text != (row["token"] or ""):
            row |= {"id": None, "token": "*"}
    for _, same in groupby(rows, lambda row: (row["part"], row["id"], row["token"], row.get("reward") or 0)):
        run = list(same)
        is_padding = len(run) >= _SHORTEST_RUN and run[0]["special"] is not False
        report.extend([run[0] | {"count": len(run)}] if is_padding else run)
    if tokenizer is None and not isinstance(ids[0], str):
        report.note("Ids only: --tokenizer NAME_OR_PATH spells them out.")
    return report


def _with_nodes_joined(extra: Row) -> Row:
    """Join the arrays that a trace keeps on each of its messages into arrays for the whole rollout."""
    nodes = extra.get("nodes")
    if not (isinstance(nodes, list) and all(isinstance(node, dict) for node in nodes)):
        return extra
    keys = dict.fromkeys(key for node in nodes for key, value in node.items() if _has_numbers(value))
    return extra | {key: [value for node in nodes for value in _of_each_token(node, key)] for key in keys}


def _of_each_token(node: Row, key: str) -> list[Any]:
    """prime-rl has a value only for each token that was sampled, which its mask marks."""
    count, values = len(node.get("token_ids") or []), node.get(key) or []
    if len(values) == count:
        return values
    places = trained_places(node["mask"]) if node.get("mask") else range(max(0, count - len(values)), count)
    return _placed(values, places, count) if len(places) == len(values) else [None] * count


def _placed(values: list[Any], places: Sequence[int], count: int) -> list[Any]:
    by_place = dict(zip(places, values, strict=False))
    return [by_place.get(place) for place in range(count)]


def _has_numbers(value: Any) -> bool:
    return isinstance(value, list) and any(isinstance(item, int | float) for item in value)


def _lists(extra: Row, *keys: str) -> list[list[Any]]:
    return [extra[key] for key in keys if isinstance(extra.get(key), list) and extra[key]]


def _sequence(extra: Row, output_tokens: int | None) -> tuple[list[Any], int]:
    """All of a rollout's tokens, and the place at which its output starts."""
    if response := _lists(extra, "response_tensor", "response_tokens"):
        query = extra.get("query_tensor") or []
        return [*query, *response[0]], len(query)
    ids = next(iter(_lists(extra, "tokens", "token_ids")), [])
    for mask in _lists(extra, "masks", "token_loss_mask", "mask"):
        if len(mask) == len(ids):
            return ids, next(iter(trained_places(mask)), len(ids))
    return ids, max(0, len(ids) - (len(ids) if output_tokens is None else output_tokens))


def _measures(extra: Row, count: int, start: int) -> dict[str, list[float | None]]:
    """Line up each list of numbers that fits the tokens: all of them, those of the output, or those trained on."""
    layouts: list[Sequence[int]] = [range(count), range(start, count)]
    for mask in _lists(extra, *MASK_KEYS):
        layouts += [[count - len(mask) + place for place in trained_places(mask)]] if len(mask) <= count else []
    lists = {key: values for key, values in extra.items() if _has_numbers(values) and key not in _NO_MEASURES}
    known = {name: key for name, keys in _MEASURES.items() if (key := next(filter(lists.get, keys), None))}
    others = {key: key for key in lists if key not in (*known, *known.values(), *_KINDS)}
    measures = {}
    for name, key in (known | others).items():
        values = [as_number(value) for value in lists[key]]
        places = next((own for own in layouts if len(own) == len(values)), None)
        if places is None and name in known:  # It is padded, or ends before the output's padding does
            places = layouts[0] if len(values) > count else layouts[1]
        if places is not None:
            measures[name] = _placed(values, places, count)
    return measures


def _spelled(token: object, tokenizer: tokenizers.Tokenizer | None) -> Row:
    if not isinstance(token, int):
        text = str(token)
        return {"id": None, "token": text, "special": len(text) > 2 and text[0] + text[-1] in ("<>", "[]")}
    if tokenizer is None or not 0 <= token < tokenizer.vocabulary.get_vocab_size():
        return {"id": token, "token": None, "special": None}
    text = tokenizer.vocabulary.decode([token], skip_special_tokens=False)
    is_partial = "\ufffd" in text  # Part of a character
    shown = tokenizer.vocabulary.id_to_token(token) if is_partial else text
    return {"id": token, "token": shown, "special": token in tokenizer.special_ids}
