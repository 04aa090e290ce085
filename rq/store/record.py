"""The rollout record: each key, what it holds, and where it is stored, as SQL over an entry `e`."""

from dataclasses import dataclass, fields
from operator import itemgetter
from typing import Annotated, Any, NamedTuple

from rq.core.report import Kind, Row
from rq.store.texts import INPUT, OUTPUT, PROMPT_ID


class Column(NamedTuple):
    kind: Kind
    sql: str  # A subquery costs nothing unless its key is used


def _of_step(column: str) -> str:
    return f"(SELECT {column} FROM steps WHERE ref = e.step)"


def _of_prompt(expression: str) -> str:
    return f"(SELECT {expression} FROM prompts WHERE ref = e.prompt)"


def of_group(expression: str) -> str:
    return f"(SELECT {expression} FROM groups WHERE ref = e.grp AND NOT void)"


def of_training_row(column: str) -> str:
    return f"(SELECT {column} FROM training_rows WHERE ref = e.training_row)"


DUMPS_TRUTH = _of_prompt("ground_truth")
_TRUTH = f"coalesce({DUMPS_TRUTH}, {of_training_row('ground_truth')})"
NARROW_EXTRA = "e.extra"  # With its bulky values emptied
_PIECED_TOGETHER = "(SELECT extra FROM records WHERE id = e.id)"
WHOLE_EXTRA = f"CASE WHEN EXISTS (SELECT 1 FROM bulk WHERE ref = e.ref) THEN {_PIECED_TOGETHER} ELSE {NARROW_EXTRA} END"
# As the view `labels` has it
PLACE = (
    f"json_array({_of_step('run')}, {_of_step('split')}, (SELECT name FROM files WHERE ref = e.file), e.position,"
    " e.output_hash)"
)
_STANDARDISED_SCORE = of_group("(e.score - score_mean) / (score_std + 1e-6)")
_ADVANTAGE = f"(CASE WHEN e.has_nonfinite_advantage ISNULL THEN coalesce(e.advantage, {_STANDARDISED_SCORE}) END)"


class _WithParts:
    __slots__ = ("_parts",)  # No field of the dataclass, so that `asdict` and pandas don't see it
    _parts: bytes


@dataclass(slots=True)
class Rollout(_WithParts):
    """One rollout. What its dump doesn't record is None."""

    id: Annotated[str, Column(Kind.ID, "e.id")]
    run: Annotated[str, Column(Kind.TEXT, _of_step("run"))]
    split: Annotated[str, Column(Kind.TEXT, _of_step("split"))]
    step: Annotated[int | None, Column(Kind.STEP, _of_step("step"))]
    score: Annotated[float | None, Column(Kind.NUMBER, "e.score")]
    request_id: Annotated[str | None, Column(Kind.TEXT, "e.request_id")]
    group_id: Annotated[str | None, Column(Kind.ID, of_group("id"))]
    prompt_id: Annotated[str | None, Column(Kind.ID, _of_prompt(PROMPT_ID))]
    advantage: Annotated[float | None, Column(Kind.SIGNED, _ADVANTAGE)]
    input: Annotated[str | None, Column(Kind.PROMPT, INPUT)]
    output: Annotated[str | None, Column(Kind.TEXT, OUTPUT)]
    ground_truth: Annotated[Any, Column(Kind.JSON, _TRUTH)]
    stop_reason: Annotated[str | None, Column(Kind.TEXT, "e.stop_reason")]
    tokens: Annotated[int | None, Column(Kind.INTEGER, "e.tokens")]
    chars: Annotated[int | None, Column(Kind.INTEGER, "e.chars")]
    repetition: Annotated[float | None, Column(Kind.NUMBER, "e.repetition")]
    source: Annotated[str, Column(Kind.TEXT, "(SELECT path FROM files WHERE ref = e.file)")]
    position: Annotated[int, Column(Kind.INTEGER, "e.position")]
    extra: Annotated[dict[str, Any], Column(Kind.JSON, WHOLE_EXTRA)]

    @classmethod
    def of(cls, record: Row, parts: bytes) -> "Rollout":
        rollout = cls(*_VALUES(record))
        rollout._parts = parts  # type: ignore[misc]  # mypy overlooks the slots of a dataclass's base
        return rollout

    @property
    def calls(self) -> list[Row]:
        """The tool calls, with the keys of the view `calls`."""
        from rq.conversation.parts import unpacked
        from rq.conversation.segments import calls_in, segments_of

        segments = segments_of((self.output or "").encode(), unpacked(self._parts))
        return [{"id": self.id} | call for call in calls_in(segments)]

    def as_dict(self) -> Row:
        """The record with the keys and values of `rq find --json`."""
        return {key: getattr(self, key) for key in RECORD_KEYS}

    def _repr_html_(self) -> str:
        from rq.core.notebook import rollout_html

        return rollout_html(self.as_dict())


RECORD_KEYS = tuple(field.name for field in fields(Rollout))
_VALUES = itemgetter(*RECORD_KEYS)
COLUMNS: dict[str, Column] = {key: Rollout.__annotations__[key].__metadata__[0] for key in RECORD_KEYS}
RECORD_KINDS = {key: column.kind for key, column in COLUMNS.items()}
