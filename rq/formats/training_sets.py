"""Read a data set that a run was trained on: its rows, and the prompt and the ground truth of each."""

import hashlib
import os
from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_64

from rq.conversation.messages import as_turns
from rq.core.errors import Error
from rq.core.jsontext import member
from rq.core.report import Row
from rq.formats.reading import plain_values
from rq.formats.records import Rejected
from rq.formats.source import NotRolloutsError, Source

MEDIA_COLUMNS = frozenset("image images video videos audio audios multimodal_inputs".split())
_PROMPT_COLUMNS = "prompt messages input question problem query instruction problem_statement text".split()
_TRUTH_COLUMNS = ("reward_model.ground_truth", "ground_truth", "answer", "label", "solution")


def checksum_of(path: str) -> str:
    try:
        with open(path, "rb") as file:
            return hashlib.file_digest(file, xxh3_64).hexdigest()
    except OSError as error:
        advice = ". Give each of its files with --dataset" if os.path.isdir(path) else ""
        raise Error(f"can't read the data set {path}: {error.strerror}{advice}") from error


def rows_of(source: Source) -> Iterator[Row]:
    """Yield every row. One that can't be read is an error, since the rows after it would lose their places."""
    try:
        for line, row, was_replaced in plain_values(source):
            if was_replaced or not isinstance(row, dict):
                fault = row.reason if isinstance(row, Rejected) else "not UTF-8" if was_replaced else "no JSON object"
                raise Error(f"the data set {source.path}, line {line}: {fault}")
            yield row
    except NotRolloutsError as error:
        raise Error(f"can't read the data set {source.path}: {error.reason}") from error
    except OSError as error:
        raise Error(f"can't read the data set {source.path}: {error.strerror or error}") from error
    if source.unfinished:
        raise Error(f"the data set {source.path} is cut short")


def prompt_in(row: Row) -> list[tuple[str, str]]:
    """The role and the text of each message of a row's prompt. A plain text is a user's."""
    for name in (*_PROMPT_COLUMNS, *row):
        value = row.get(name)
        if isinstance(value, list) and (turns := as_turns(value)):
            return [(turn.role, turn.text) for turn in turns]
        if isinstance(value, str) and value and name in _PROMPT_COLUMNS:
            return [("user", value)]
    return []


def ground_truth_in(row: Row) -> Any:
    values = (member(row, name.split(".")) for name in _TRUTH_COLUMNS)
    return next((value for value in values if value is not None and value != ""), None)
