"""Load rollouts as a trainer, a function or a judge must get them: an episode whole, and with what labels add to it."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

from rq.conversation.joining import EpisodeRow, joined
from rq.conversation.messages import decoded
from rq.conversation.own_messages import own_completion, own_prompt
from rq.conversation.parts import unpacked
from rq.conversation.templates import prompt_messages
from rq.conversation.unflattening import output_messages
from rq.core import jsontext
from rq.core.report import Row
from rq.query.fields.field import RECORD_FIELDS, Field
from rq.query.listing import PARTS_FIELD, load_records
from rq.store.answers import truth_sql
from rq.store.connection import Connection
from rq.store.conversations import PARTS
from rq.store.episodes import earlier_rows, has_episodes
from rq.store.labels import LABELS
from rq.store.sql import chunked

LAST_ROW = "(last row)"  # The key under which a whole episode has its last row's input and output
FIELDS_FOR_MESSAGES = (RECORD_FIELDS["extra"], PARTS_FIELD)
TOOLS_KEYS = ("tools", "tool_defs", "tool_definitions", "tool_schemas", "oai_tools")
_SCHEMA_KEYS = {"function", "parameters", "input_schema", "description"}
_TEXTS = (RECORD_FIELDS["input"], RECORD_FIELDS["output"])
_ROW = (*_TEXTS, PARTS_FIELD)
_ROLLOUTS_AT_ONCE = 128


def load_rollouts(db: Connection, refs: Iterable[int], fields: Sequence[Field] = ()) -> Iterator[Row]:
    """Yield each rollout's input and output, and these other fields.

    An episode of several rows has its task as the input, all that followed as the output, and otherwise the fields of
    its last row. A ground truth that was attached as a label takes the place of the dump's.
    """
    with_episodes = has_episodes(db)
    wanted = {field.name: field for field in (*(_ROW if with_episodes else _TEXTS), *fields)}
    if "ground_truth" in wanted:
        wanted["ground_truth"] = RECORD_FIELDS["ground_truth"]._replace(json=f"'[' || {truth_sql(db)} || ']'")
    for some in chunked(refs, _ROLLOUTS_AT_ONCE):
        earlier = earlier_rows(db, some) if with_episodes else {}
        for ref, record in zip(some, load_records(db, some, list(wanted.values())), strict=True):
            yield _whole_episode([*load_records(db, earlier[ref], _ROW), record]) if ref in earlier else record


def _whole_episode(rows: list[Row]) -> Row:
    first, last = rows[0], rows[-1]
    output, parts = joined([EpisodeRow(row["input"] or "", row["output"] or "", row[PARTS]) for row in rows])
    last_row = {"input": last["input"], "output": last["output"]}
    return last | {"input": first["input"], "output": output, PARTS: parts, LAST_ROW: last_row}


def prompt_of(rollout: Row) -> list[Row]:
    """Return the messages of a rollout that was loaded with FIELDS_FOR_MESSAGES. Raises UnclearMessagesError."""
    return own_prompt(rollout["extra"], rollout["input"]) or prompt_messages(rollout["input"])[0]


def completion_of(rollout: Row) -> list[Row]:
    """Return the messages that follow a rollout's prompt: the dump's own, or else as they are cut from the text."""
    extra, last = rollout["extra"], rollout.get(LAST_ROW, rollout)
    task, history = (own_prompt(extra, row["input"] or "") for row in (rollout, last))
    if own := own_completion(extra, last["output"] or ""):
        if last["output"] == rollout["output"]:
            return own
        if task and history and history[: len(task)] == task and len(history) > len(task):
            return history[len(task) :] + own
    begun = "" if task else prompt_messages(rollout["input"])[1]
    return output_messages(rollout["output"].encode(), unpacked(rollout[PARTS]), begun)


def tools_of(rollout: Row) -> str | None:
    """Return the schemas of the tools that a rollout was offered, as JSON text in OpenAI's form."""
    holders = [rollout["extra"], *(value for value in rollout["extra"].values() if isinstance(value, dict))]
    for tools in (decoded(holder.get(key)) for holder in holders for key in TOOLS_KEYS):
        schemas = list(map(decoded, tools)) if isinstance(tools, list) else []
        if schemas and all(isinstance(own, dict) and own.keys() & _SCHEMA_KEYS for own in schemas):
            return jsontext.dumps(list(map(_as_openai_tool, schemas)))
    return None


def _as_openai_tool(schema: Row) -> Row:
    if "function" in schema:
        return schema
    renamed = {"parameters" if key == "input_schema" else key: value for key, value in schema.items() if key != "type"}
    return {"type": "function", "function": renamed}


def labels_as_fields(rollout: Row) -> Row:
    """Return a rollout's labels as the nested values that they were made from: `a.b` becomes {"a": {"b": ...}}."""
    fields: dict[str, Any] = {}
    for name, value, *_ in sorted(rollout[LABELS], key=lambda label: label[0], reverse=True):
        *parents, key = name.split(".")
        holder = fields
        for parent in parents:
            holder = holder.setdefault(parent, {})
        holder.setdefault(key, value)
    return fields
