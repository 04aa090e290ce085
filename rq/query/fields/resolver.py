"""The one place where a name becomes a field. An unknown name is an error, never NULL."""

from collections.abc import Iterable
from functools import cached_property
from typing import NamedTuple

from rq.core.errors import QueryError
from rq.core.jsontext import dumps
from rq.core.report import Kind
from rq.core.token_lists import MASK_KEYS, SUMMARIES
from rq.core.values import HUGE_NUMBER, NUMERIC_TEXT, NUMERIC_TYPES
from rq.core.wording import nearest
from rq.query.fields.field import RECORD_FIELDS, Field, in_an_array, keeping_digits
from rq.query.metrics import RunMetrics
from rq.store import labels
from rq.store.answers import ANSWER_FIELDS, FINAL_ANSWER, answer_matches_sql
from rq.store.connection import Connection
from rq.store.conversations import MEASURES, measure_sql
from rq.store.groups import group_median_sql
from rq.store.metrics import metric_sql, runs_with_metrics
from rq.store.record import NARROW_EXTRA, WHOLE_EXTRA
from rq.store.sql import any_of, in_refs, literal
from rq.store.summaries.cache import SummaryCache
from rq.store.summaries.fields import LARGE_OBJECT, MOST_FIELDS, KeyPath
from rq.store.training_sets import NARROW_ROW, WHOLE_ROW, RowField, fields_of_steps

_ANY_TYPE = frozenset({"number", "text", "object"})


def _json_path(path: KeyPath) -> str | None:
    """Spell keys as a JSON path of SQLite's, or return None if it has no way to spell them."""
    if all(key and key.isprintable() and '"' not in key and "\\" not in key for key in path):
        return literal("$" + "".join(f'."{key}"' for key in path))
    return None


class _Listed(NamedTuple):
    """What the summaries say of `extra`."""

    types: dict[KeyPath, set[str]]
    by_name: dict[str, KeyPath]


class FieldResolver:
    """Finds a field by name: a key of the record or of `extra`, a label, one that rq works out, or the data set's."""

    def __init__(self, db: Connection, steps: Iterable[int]) -> None:
        self.db, self._steps = db, list(steps)

    def of_steps(self, steps: Iterable[int]) -> "FieldResolver":
        return FieldResolver(self.db, steps)

    def names(self) -> list[str]:
        metrics = [f"trainer.{meaning}" for own in self._metrics for meaning in own.by_meaning]
        computed = [*MEASURES, *ANSWER_FIELDS, *metrics]
        return list(
            dict.fromkeys(
                [*RECORD_FIELDS, *self._listed.by_name, *self.label_names(), *computed, *self.dataset_names()]
            )
        )

    def extra_names(self) -> list[str]:
        """The names of the `extra` fields, the least nested first."""
        return sorted(self._listed.by_name, key=lambda name: len(self._listed.by_name[name]))

    def label_names(self) -> list[str]:
        """The names of the labels as they have to be typed: with `labels.` in front where a field has the same name."""
        taken = {*RECORD_FIELDS, *self._listed.by_name} if self._labels else ()
        return [f"labels.{name}" if name in taken else name for name in self._labels]

    def dataset_names(self) -> list[str]:
        """The names of the data set's fields as they have to be typed: with `dataset.` in front if they are taken."""
        return [f"dataset.{name}" if self._find_own(name) else name for name in self._of_dataset]

    def field(self, name: str) -> Field:
        if found := self.find(name) or self.look_for(name):
            return found
        raise self.unknown(name)

    def unknown(self, name: str) -> QueryError:
        return QueryError(f"there is no column or field named {name}. {nearest(name, self.names())}")

    def find(self, name: str) -> Field | None:
        """Find a field without reading any rows, or return None."""
        return self._find_own(name) or self._in_dataset(name) or self._summary_of_a_list(name)

    def _find_own(self, name: str) -> Field | None:
        if name in RECORD_FIELDS:
            return RECORD_FIELDS[name]
        if name.startswith("labels.") and name.removeprefix("labels.") in self._labels:
            return self._label(name, name.removeprefix("labels."))
        for spelling in (name.removeprefix("extra."), name):
            if spelling in self._listed.by_name:
                return self._in_extra(name, self._listed.by_name[spelling])
        if name in self._labels:
            return self._label(name, name)
        if name.endswith(".note") and (noted := name.removeprefix("labels.").removesuffix(".note")) in self._labels:
            return Field(name, Kind.TEXT, labels.column_sql(self.db, noted, "note"))
        if name.startswith("trainer.") and (metric := self._metric(name)):
            return metric
        if name.lower() in MEASURES:
            return Field(name, Kind.INTEGER, measure_sql(self.db, name.lower()))
        if name.lower() == "final_answer":
            return Field(name, Kind.TEXT, FINAL_ANSWER)
        if name.lower() == "answer_matches":
            return Field(name, Kind.INTEGER, answer_matches_sql(self.db))
        return RECORD_FIELDS[name.lower()]._replace(name=name) if name.lower() in RECORD_FIELDS else None

    def group_median(self, name: str) -> Field:
        """A field with the median of another one in each rollout's whole group."""
        median = group_median_sql(self.db, self._steps, self.field(name).number)
        return Field(f"group_median({name})", Kind.NUMBER, median)

    def look_for(self, name: str) -> Field | None:
        """Look in the rows for a field that the summaries omit, such as a member of a large object."""
        for path in self._unlisted_paths(name.removeprefix("extra.")):
            field = self._in_extra(name, path)
            rows = f"entries AS e WHERE e.step {in_refs(self._steps)}"
            if self.db.value(f"SELECT 1 FROM {rows} AND {field.sql} IS NOT NULL"):
                return field
        return None

    @cached_property
    def _metrics(self) -> list[RunMetrics]:
        return [RunMetrics(self.db, run) for run in runs_with_metrics(self.db)]

    def _metric(self, name: str) -> Field | None:
        """A metric of the trainer's, which every rollout of its step has. A NaN is NULL in SQL."""
        names = {own.run: found for own in self._metrics if (found := own.name_for(name.removeprefix("trainer.")))}
        types = frozenset({"number", HUGE_NUMBER})
        return Field(name, Kind.UNKNOWN, metric_sql(names, False), metric_sql(names, True), types) if names else None

    @cached_property
    def _of_dataset(self) -> dict[str, tuple[str, RowField]]:
        """Each field of the runs' data sets, with its JSON path."""
        fields = fields_of_steps(self.db, self._steps)
        return {".".join(path): (spelled, own) for path, own in fields.items() if (spelled := _json_path(path))}

    def _in_dataset(self, name: str) -> Field | None:
        if not (found := self._of_dataset.get(name.removeprefix("dataset."))):
            return None
        path, (types, is_long) = found
        row = WHOLE_ROW if is_long else NARROW_ROW
        sql = keeping_digits(row, path) if HUGE_NUMBER in types else f"json_extract({row}, {path})"
        return Field(name, Kind.UNKNOWN, sql, in_an_array(row, path), types)

    def _summary_of_a_list(self, name: str) -> Field | None:
        of, _, how = name.rpartition(".")
        if how not in SUMMARIES or not ((values := self.find(of)) and "list" in values.types):
            return None
        siblings = (self.find(f"{of[: of.rfind('.') + 1]}{key}") for key in MASK_KEYS)
        masks = [own.json for own in siblings if own and "list" in own.types and own.sql != values.sql]
        return Field(name, Kind.NUMBER, f"rq_list_summary('{how}', {values.json}, {masks[0] if masks else 'NULL'})")

    @cached_property
    def _labels(self) -> dict[str, set[str]]:
        return labels.types_by_name(self.db)

    def _label(self, name: str, stored: str) -> Field:
        self.db.labels_used.add(stored)
        json = labels.json_sql(self.db, stored)
        return Field(
            name, Kind.UNKNOWN, f"json_extract({json}, '$')", f"'[' || {json} || ']'", frozenset(self._labels[stored])
        )

    @cached_property
    def _listed(self) -> _Listed:
        summaries, listed = SummaryCache(self.db), _Listed({}, {})
        for step in self._steps:
            for path, types in summaries.field_types(step).items():
                if path in listed.types or len(listed.types) < MOST_FIELDS:
                    listed.types.setdefault(path, set()).update(types)
        for path in sorted(listed.types, key=len, reverse=True):  # A key that itself holds dots wins
            listed.by_name[".".join(path)] = path
        return listed

    @property
    def _is_complete(self) -> bool:
        return len(self._listed.types) < MOST_FIELDS

    def _unlisted_paths(self, name: str) -> list[KeyPath]:
        parents = [path for path, types in self._listed.types.items() if "object" in types]
        if not self._is_complete:
            parents.append(())
        paths: list[KeyPath] = []
        for parent in parents:
            prefix = "".join(f"{key}." for key in parent)
            if name.startswith(prefix):
                rest = name.removeprefix(prefix)
                paths += [(*parent, rest), (*parent, *rest.split("."))]
        return list(dict.fromkeys(paths))

    def _in_extra(self, name: str, path: KeyPath) -> Field:
        listed = self._listed
        types = frozenset(listed.types.get(path, _ANY_TYPE))
        spelled = _json_path(path)
        if spelled is None:
            exact = f"rq_member({WHOLE_EXTRA}, {literal(dumps(path))})"
            return Field(name, Kind.UNKNOWN, keeping_digits(exact, "'$[0]'"), exact, types)
        parents = [path[:length] for length in range(1, len(path))]
        is_sure = self._is_complete and not any(LARGE_OBJECT in listed.types.get(parent, ()) for parent in parents)
        document = _document(path, types, may_be_bulky=not (is_sure and types <= NUMERIC_TYPES))
        exact = in_an_array(document, spelled)
        if HUGE_NUMBER in types or ("number" in types and not types <= NUMERIC_TYPES):
            return Field(name, Kind.UNKNOWN, keeping_digits(document, spelled), exact, types | {NUMERIC_TEXT})
        return Field(name, Kind.UNKNOWN, f"json_extract({document}, {spelled})", exact, types)


def _document(path: KeyPath, types: frozenset[str], may_be_bulky: bool) -> str:
    """The JSON to read a field from. The whole of `extra` can hold images, so it is read only where it must be."""
    if "object" in types:
        return WHOLE_EXTRA
    emptied = [f"json_extract({NARROW_EXTRA}, {_json_path(path[:length])}) = '{{}}'" for length in range(1, len(path))]
    if may_be_bulky:
        emptied.append(f"json_extract({NARROW_EXTRA}, {_json_path(path)}) IN ('', '[]')")
    return f"CASE WHEN {any_of(emptied)} THEN {WHOLE_EXTRA} ELSE {NARROW_EXTRA} END" if emptied else NARROW_EXTRA
