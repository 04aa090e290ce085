"""A rollout token by token, from whichever token arrays its dump has."""

from itertools import groupby
from typing import Any

from rq.conversation import tokenizer as tokenizers
from rq.core.errors import QueryError
from rq.core.mask import Mask
from rq.core.report import Kind, Report, Row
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
_SHORTEST_RUN = 3


def tokens(record: Row, asked_for: str | None, used_at_ingest: str | None, mask: Mask) -> Report:
    """A row for each token. A run of one special token, such as padding, is one row with a `count`."""
    extra = _with_nodes_joined(record["extra"])
    ids, start = _sequence(extra, record["tokens"])
    if not ids:
        raise QueryError(f"rollout {record['id']} has no tokens in its dump; show it without --tokens")
    measures = {name: found for name, keys in _MEASURES.items() if (found := _aligned(extra, keys, len(ids), start))}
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
    joined: Row = {"token_ids": [], "mask": [], "logprobs": [], "advantages": []}
    for node in nodes:
        count = len(node.get("token_ids") or [])
        for key, values in joined.items():
            values += ([None] * count + list(node.get(key) or []))[-count:] if count else []
    return extra | joined


def _lists(extra: Row, *keys: str) -> list[list[Any]]:
    return [extra[key] for key in keys if isinstance(extra.get(key), list) and extra[key]]


def _sequence(extra: Row, output_tokens: int | None) -> tuple[list[Any], int]:
    """All of a rollout's tokens, and the place at which its output starts."""
    if response := _lists(extra, "response_tensor", "response_tokens"):
        query = extra.get("query_tensor") or []
        return [*query, *response[0]], len(query)
    ids = next(iter(_lists(extra, "tokens", "token_ids")), [])
    for mask in _lists(extra, "masks", "token_loss_mask", "mask"):
        untrained = (-100,) if mask is extra.get("masks") else (0, None)
        if len(mask) == len(ids):
            return ids, next((at for at, flag in enumerate(mask) if flag not in untrained), len(ids))
    return ids, max(0, len(ids) - (len(ids) if output_tokens is None else output_tokens))


def _aligned(extra: Row, keys: tuple[str, ...], count: int, start: int) -> list[float | None] | None:
    """Line up the first usable array with the tokens.

    It covers the whole sequence, or else the output from its start.
    """
    for values in _lists(extra, *keys):
        numbers = [None] * (0 if len(values) >= count else start) + [as_number(value) for value in values]
        if any(number is not None for number in numbers):
            return (numbers + [None] * count)[:count]
    return None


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
