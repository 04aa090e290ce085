"""A layout declares how one writer spells a rollout."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rq.conversation.messages import decoded
from rq.core.report import Row
from rq.core.values import as_number
from rq.formats.records import Filler, Record
from rq.formats.source import FileChange, Source, Value

Keys = Mapping[str, str]  # A field of the record -> its spellings, best first, separated by spaces

COMMON_KEYS: Keys = {
    "input": "input prompt query question input_prompt prompt_text instruction problem",
    "output": "output response completion output_response response_text generation generated_text responses",
    "messages": "messages conversation conversations",
    "score": "score reward total_reward rewards scores",
    "step": "step global_step training_step gen_step iteration",
    "split": "split",
    "request_id": "request_id uid rollout_id session_id trajectory_id",
    "group_id": "group_id group_index group_idx",
    "ground_truth": "gts ground_truth expected_answer label answer solution",
    "stop_reason": "stop_reason finish_reason stop_condition termination_reason",
    "tokens": "tokens response_length token_count output_tokens completion_tokens num_output_tokens",
    "advantage": "advantage advantages",
}
MAPPABLE = (*COMMON_KEYS, "episode", "task", "run")
STEP_FOLDER = r"(?:global_)?step[_-]?(\d+)"
TASK_KEYS = "task_id instance_id item_id example_id qid question_id problem_id"
RUN_KEYS = (
    "run run_name experiment experiment_name exp_name model model_name model_id model_name_or_path checkpoint"
    " metadata.model meta.model config.model"
)

# Raise this when a correction changes what shared code makes of a file, or a layout's `corrections` when it is that
# layout's own. The next ingest then reads the files concerned again.
_SHARED_VERSION = 3


class ConfiguredDumps(NamedTuple):
    """The dumps and the tokenizer that a trainer's configuration file names."""

    paths: list[str]
    tokenizer: str | None


class FirstRecords(NamedTuple):
    """The records at the start of a file, on which guesses are made."""

    records: list[Record]
    source: Source
    layout: "Layout"
    read_all: Callable[[], Iterator[Record]]  # For a verdict that later records could refute. It reads the file again


class Guess(NamedTuple):
    """A question about a file that one record can't settle, and its first records can."""

    name: str
    may_apply: Callable[[FirstRecords], object]  # Asked of the first record alone, since holding the others costs time
    decide: Callable[[FirstRecords], Any]  # A verdict as JSON data, or nothing if the records stand as they were read
    apply: Callable[[Record, Any, Source], None]  # Applies the verdict, to every record of the file


@dataclass(frozen=True)
class Layout:
    name: str
    recognise: Callable[[Row, Source], bool]
    keys: Keys = field(default_factory=dict)  # Replaces COMMON_KEYS field by field
    rows: Callable[[Row, Source], Iterable[Any]] | None = None  # Where one value holds several rollouts
    finish: Callable[[Record, Source], Filler | None] | None = None  # Sees the unclaimed keys in `extra`
    needs_output: bool = True
    is_homemade: bool = False  # People choose its keys, so their spellings are looked for
    guesses: tuple[Guess, ...] = ()  # Besides those that are made for every layout
    task_keys: str = TASK_KEYS  # Which may identify a task, if the input doesn't
    run_keys: str = RUN_KEYS  # Which name a run or a model
    writes_nan_as_null: bool = False  # As pandas does
    twins_cross_steps: bool = False  # A copy may be filed under another step, and then has another rank
    step_in_path: tuple[str, ...] = (rf"/{STEP_FOLDER}/", r"step[_-]?(\d+)[^/]*$")
    files_are_numbered: bool = True  # 5.jsonl is step 5, if nothing else says
    prefers_step_in_path: bool = False
    own_folders: str = STEP_FOLDER  # Folders that the writer makes within one run and split
    is_rollout_folder: Callable[[str, str], bool] | None = None  # Whether a folder is just that of the file so named
    counts_as: Callable[[str], str] | None = None  # The path that names the run, if the file is a part of another
    folder_is_run: bool = False  # Even if its name is only a time
    version_in_folder: str | None = None  # The part of a folder's name that changes within one run
    is_trainer: bool = False  # So "eval" in an experiment's name need not mean that its files are evaluations
    run_in_name: str | None = None  # Where files of several runs share a folder
    split: str | None = None
    companion: Callable[[str], str] | None = None  # Another file that bears on this one
    absorbs_companion: bool = False  # The companion's rollouts are all in this file too
    check_change: Callable[[Source], FileChange] | None = None  # Asked when the file or its companion has changed
    preferred_file: Callable[[str], str | None] | None = None  # To read in place of the one that was found
    dumps_named_by: Callable[[str], ConfiguredDumps | None] | None = None  # Reads the writer's configuration file
    explain_refusal: Callable[[Source, list[Value]], str | None] | None = None  # A known fault that leaves no rollouts
    corrections: int = 0

    @property
    def version(self) -> int:
        return _SHARED_VERSION + self.corrections


def has(*keys: str) -> Callable[[Row, Source], bool]:
    return lambda row, _: all(key in row for key in keys)


def columns(batch: Row, leader: str) -> Iterator[Row]:
    """Turn parallel lists into a row for each rollout. A value that is not a list goes into every row."""
    count = len(batch[leader])
    lists = {key: value for key, value in batch.items() if isinstance(value, list) and value}
    if uneven := [f"{key} has {len(value)}" for key, value in lists.items() if len(value) != count]:
        raise ValueError(f"its columns don't line up: {leader} has {count} values, {', '.join(uneven)}")
    for index in range(count):
        yield {key: lists[key][index] if key in lists else value for key, value in batch.items()}


def are_lists(row: Row, *keys: str) -> bool:
    return all(isinstance(row.get(key), list) for key in keys)


def with_json_decoded(row: Row, *keys: str) -> Row:
    return row | {key: decoded(row[key]) for key in keys if key in row}


def line_key(source: Source) -> str:
    """Return a new group key, for writers that put one group on each line."""
    return f"{source.name}:{source.count('groups')}"


def table_rows(table: Row) -> Iterator[Row]:
    """Yield the rows of a table that has its names in `columns` and its cells in `data`."""
    for cells in table["data"]:
        yield dict(zip(map(str, table["columns"]), cells, strict=True))


def repeated_value(per_token: Any, mask: list[bool]) -> float | None:
    """Return the one number that a per-token list repeats over the trained tokens, or None if it varies."""
    if not isinstance(per_token, list):
        return None
    values = {value for value, trained in zip(per_token, mask, strict=False) if trained}
    return as_number(values.pop()) if len(values) == 1 else None
