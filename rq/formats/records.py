"""What a layout makes of a value: records, rejections and filler."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from rq.conversation.messages import (
    ChatTurn,
    as_turns,
    conversations_in,
    decoded,
    first_model_turn,
    render_input,
    render_output,
    split_templated,
    start_of_output,
)
from rq.conversation.parts import Known
from rq.core import jsontext
from rq.core.report import Row

_LENGTH_LIMITS = frozenset(
    "length truncated max_length max_tokens max_new_tokens max_output_tokens max_completion_tokens context_length"
    " response_truncated prompt_truncated prompt_too_long max_total_tokens max_response_length_exceeded"
    " max_prompt_length_exceeded model_length token_limit exit_context".split()
)


@dataclass(slots=True)
class Record:
    input: str | None = None
    output: str | None = None
    score: float | None = None
    step: int | None = None
    run: str | None = None  # Only by --map
    split: str | None = None
    request_id: str | None = None
    group_id: str | None = None  # The writer's own key, unique within a step
    task: str | None = None  # What identifies the prompt, where its text doesn't
    prompt_id: str | None = None  # One that rq has given out before, and must keep
    episode: str | None = None  # Shared by the rows of one rollout, which `turn` orders
    turn: int | None = None
    advantage: float | None = None
    has_nonfinite_advantage: bool | None = None
    ground_truth: Any = None
    stop_reason: str | None = None
    truncated: bool = False  # Cut by a length limit, whatever the stop reason says
    tokens: int | None = None
    extra: Row = field(default_factory=dict)
    known: list[Known] | None = None  # Of the output, if the dump says who wrote what
    twin: str | None = None  # Shared by a writer's copies of one rollout; the highest rank is kept
    twin_rank: int = 0
    exported: "Exported | None" = None
    conversation: list[ChatTurn] | None = None  # If input and output were cut from it, at a place that rq chose

    def hit_length_limit(self) -> bool | None:
        if self.truncated or self.stop_reason is None:
            return self.truncated or None
        return self.stop_reason.lower() in _LENGTH_LIMITS


class Exported(NamedTuple):
    """What rq had worked out for a record, before it wrote the file that is now being read."""

    id: str | None
    run: str
    group_id: str | None


class Rejected(NamedTuple):
    """A record that can't be read."""

    reason: str
    is_over_limit: bool = False  # It is too large or too deep, and may be sound otherwise

    @classmethod
    def because_of(cls, error: Exception) -> "Rejected":
        return cls(str(error), isinstance(error, jsontext.LimitError))

    def with_the_rest(self) -> "Rejected":
        """Add that nothing after this record could be read."""
        return self._replace(reason=f"{self.reason}. The rest of the file was not read")


class Filler:
    """A row that a trainer added only to round its batch up."""


def set_text(record: Record, name: str, value: Any) -> bool:
    """Set the input or the output from text or messages, and return whether the value needn't stay in `extra`."""
    turns = None if type(value) is str else as_turns(value)
    if turns is None:
        setattr(record, name, None if value is None else jsontext.as_text(value))
    elif name == "input":
        record.input = render_input(turns)
    else:
        record.output, record.known = render_output(turns)
    return turns is None


def fill_from_conversation(record: Record, messages: Any) -> bool:
    """Fill in the input or output that is still missing from messages, and return whether they were a conversation."""
    turns = as_turns(decoded(messages))
    if not turns:
        return record.output is None and isinstance(messages, str) and _fill_from_template(record, messages)
    start = first_model_turn(turns)
    if record.output is not None:
        start = start if turns[-1].role == "assistant" else len(turns)
        record.input = (render_input(turns[:start]) or None) if record.input is None else record.input
    elif record.input is None:
        cut_conversation(record, turns, start)
        record.conversation = None if any(turn.sampled for turn in turns) else turns
    elif start < len(turns):
        record.output, record.known = render_output(turns[start:])
    return True


def cut_conversation(record: Record, turns: list[ChatTurn], start: int) -> None:
    record.input = render_input(turns[:start]) or None
    record.output, record.known = render_output(turns[start:]) if start < len(turns) else (None, None)


def cut_after(record: Record, given: int) -> None:
    """Make the first `given` messages part of the prompt, even those of the assistant."""
    if turns := record.conversation:
        by_model = (at for at in range(given, len(turns)) if turns[at].role == "assistant")
        cut_conversation(record, turns, next(by_model, len(turns)))


def has_assistant_turn(messages: Any) -> bool:
    return any(turn.role == "assistant" for turn in as_turns(decoded(messages)) or [])


def turns_of_output(extra: Row, output: str | None) -> list[ChatTurn] | None:
    """Find in `extra` the messages that an output was rendered from."""
    for _, turns in conversations_in(extra) if output else ():
        if (start := start_of_output(turns, output or "")) is not None:
            return turns[start:]
    return None


def _fill_from_template(record: Record, text: str) -> bool:
    prompt, response = split_templated(text)
    if prompt is not None:
        record.input, record.output = record.input or prompt, response
    return prompt is not None
