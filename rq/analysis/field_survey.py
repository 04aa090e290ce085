"""Choose the fields that `why` and `compare` try unasked: those that measure something, and those with few values."""

import re
from collections.abc import Iterable, Sequence
from itertools import islice
from typing import NamedTuple

from rq.query.fields.field import RECORD_FIELDS, Field
from rq.query.selection import Selection
from rq.query.slicing import Slicing
from rq.store.conversations import MEASURES, has_conversations
from rq.store.labels import coverage

MOST_VALUES = 40
_MOST_CELLS, _MOST_FIELDS = 20_000_000, 200  # Which bounds the memory
_LONGEST_VALUE, _ROWS_LOOKED_AT = 80, 300
_OF_THE_RECORD = ("chars", "tokens", "repetition", "stop_reason", "ground_truth")
_NEVER_SLICED = ("chars", "tokens", "repetition", *MEASURES)
_NEARLY_ALL = 0.95
_COUNTS_TIME = re.compile(r"(?:^|[._/-])(?:step|global_steps|epoch|iter|iteration|timestamp|version)$", re.IGNORECASE)
_NAMES_SOMETHING = re.compile(r"(?:^|[._/-])(?:id|idx|index|uid|uuid|seed|rank|pid|hash|trial)$", re.IGNORECASE)


class FieldSurvey(NamedTuple):
    numbers: list[Field]
    texts: list[Slicing]
    left_out: list[str]  # For want of room
    # Numbers that give no slices. Those of a label that some lack would only show what was labelled
    unsliced: frozenset[str] = frozenset()

    def without(self, unwanted: Iterable[str]) -> "FieldSurvey":
        names = set(map(_plain_name, unwanted))
        numbers = [field for field in self.numbers if _plain_name(field.name) not in names]
        return self._replace(
            numbers=numbers, texts=[own for own in self.texts if _plain_name(own.field.name) not in names]
        )

    def with_slicing(self, slicing: Slicing | None) -> "FieldSurvey":
        if slicing is None:
            return self
        others = [own for own in self.texts if own.field.name != slicing.field.name]
        return self._replace(texts=[slicing, *others])


def _plain_name(name: str) -> str:
    return name.lower().removeprefix("extra.").removeprefix("labels.")


def is_an_id(name: str) -> bool:
    """Whether a field's name says that it identifies something, as `task_id` or `seed` does, and measures nothing."""
    return bool(_NAMES_SOMETHING.search(name))


def survey(selections: Sequence[Selection]) -> FieldSurvey:
    steps = [step for selection in selections for step in selection.steps]
    resolver = selections[0].fields.of_steps(step.ref for step in steps)
    in_extra = [f"extra.{name}" if name in RECORD_FIELDS else name for name in resolver.extra_names()]
    refs = list({step.ref for step in steps})
    has_turns = has_conversations(resolver.db, refs)
    rollouts = sum(selections[0].summaries.health(ref).rollouts for ref in refs)
    covered = {name: coverage(resolver.db, name.removeprefix("labels."), refs) for name in resolver.label_names()}
    of_dataset = [name for name in resolver.dataset_names() if _tells_more(name)]
    own = [*_OF_THE_RECORD, *(MEASURES if has_turns else ()), *filter(covered.get, covered), *in_extra]
    names = dict.fromkeys([*own, *of_dataset])
    partial = {name for name, count in covered.items() if count < _NEARLY_ALL * rollouts}
    fields = [resolver.field(name) for name in names if not _COUNTS_TIME.search(name)]
    fields = [field for field in fields if (field.types or not field.json) and not field.types & {"list", "object"}]
    room = min(_MOST_FIELDS, max(len(_OF_THE_RECORD) + len(MEASURES) + 3, _MOST_CELLS // (rollouts + 1)))
    found = FieldSurvey([], [], [], frozenset({*_NEVER_SLICED, *partial}))
    for field in fields:
        if len(found.numbers) + len(found.texts) >= room:
            found.left_out.append(field.name)
        elif field.is_numeric:
            found.numbers.append(field)
        elif field.name not in partial and all(_may_have_few_values(selection, field) for selection in selections):
            found.texts.append(Slicing(field))
    return found


def _tells_more(name: str) -> bool:
    """Whether a field of the data set is neither an id, nor the ground truth, nor one that the dump has too."""
    is_truth = name.rpartition(".")[2] in ("ground_truth", "answer", "label", "solution")
    return not (name.startswith("dataset.") or is_an_id(name) or is_truth)


def _may_have_few_values(selection: Selection, field: Field) -> bool:
    """Whether a field has few and short values in the first rollouts. Loading all of them settles it later."""
    rows = selection.aggregate([], [f"substr({field.sql}, 1, {_LONGEST_VALUE + 1})"])
    values = set()
    for (value,) in islice(rows, _ROWS_LOOKED_AT):
        values.add(value)
        if len(values) > MOST_VALUES or len(value or "") > _LONGEST_VALUE:
            return False
    return True
