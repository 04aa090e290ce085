"""A reader's note of how far it has read a file, and of what it has decided about it.

It is stored as JSON in the transaction that stores the file's rows, so a later ingest goes on exactly where this one
stopped. Released databases hold these keys, so a key can be added but not renamed.
"""

from typing import Any, Literal, TypedDict

from rq.core import jsontext

Counter = Literal["groups", "questions", "odd_numbers", "batches", "second_batches", "place_in_batch"]


class TableCursor(TypedDict):
    """How far one table of a Trinity buffer has been read. A row is known by its id and the hash of its blob."""

    first: list[Any]
    last: list[Any]
    unscored: list[list[int]]  # Ranges of ids whose reward was still null


class Cursor(TypedDict, total=False):
    # The place in the file
    offset: int  # In bytes, after decompression
    line: int
    row: int  # For containers that have no lines
    abandoned: bool  # The rest of the file is too damaged to read
    last_row_is_open: bool  # It had no line end, so the writer may yet add to it

    rollout: int  # In a log of slime's: the number of the last batch of rollouts

    # JSON
    by_line: bool  # The file is JSON Lines
    in_array: bool
    indent: str | None  # Of the records in a pretty-printed array

    # CSV
    delimiter: str
    is_spaced: bool  # A space follows each delimiter
    columns: list[str]

    # What was decided from the file's first records
    records: str  # The dotted path of the list that holds the rollouts
    keys: dict[str, str]  # The key that each field was guessed to have
    verdicts: dict[str, Any]  # By the name of the guess
    sample_is_short: bool  # The file ended before the guesses had seen enough, so their verdicts may change
    size_when_guessed: int  # If a verdict was checked against the whole file
    folder_is_step: bool  # The number in a folder's name is the step
    own_run: str | None  # The run's name, if this file is a run by itself
    step: int | None  # For records that have none
    summed: list[str]  # The reward components that make up the score
    holds_whole_steps: bool  # Another file with one of these steps is a repeat, and not a shard
    wanted_tokenizer: str  # The one that would give text to records that have only token ids

    # Which runs the rows belong to, and how they were scored once their folder had been reviewed
    run_names: dict[str, list[int]] | None  # The first and last step of each set of names. None if they name no runs
    last_agent: tuple[str, str]  # The episode and the names of the last record
    folder_run: str  # The run before it was split
    split_by: str | list[str]  # "name" for the file's name, or else keys
    weights: dict[str, float]  # Of the summed components

    # Running counts
    groups: int
    questions: int
    odd_numbers: int
    occurrences: dict[str, int]  # By the hash of a key
    counting: str  # For --group-size: the split and step of the last row
    counts: dict[str, tuple[int, str | None]]  # And for each such step, its rows and its current group's first output

    # Inspect AI and other harnesses
    log: list[Any]  # The ids of the run and the task
    checksum: int  # Of the samples that have been read
    scorer: list[str]  # The keys of the score

    # MemGen
    trainer: str
    mode: str
    block: int
    sample: int
    draw: list[Any]  # The block, prompt and image of the current group
    draws: int
    twin: "Cursor"  # In the JSON log beside the text log
    twin_size_when_short: int | None  # The size of the JSON log when it had too few samples; None if it was missing

    # ms-swift and TRL
    batches: int
    second_batches: int
    last_batch: tuple[Any, str | None]  # Its step and the hash of its content
    place_in_batch: int

    # Other frameworks
    sizes: dict[str, int | None]  # Harbor: the files that were read along with this one
    sidecar_size: int  # miles
    waiting: list[Any]  # prime-rl: the traces that are in no batch yet
    tables: dict[str, TableCursor]  # Trinity
    uids_are_turns: bool  # verl
    has_twin: bool  # Absolute Zero: an unscored copy of the file lies beside it


def load_cursor(stored: str) -> Cursor:
    cursor: Cursor = jsontext.loads(stored)
    return cursor
