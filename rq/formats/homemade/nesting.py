"""Read rollouts from a list under each question or inside a summary. They inherit their parent's other keys."""

from collections.abc import Iterator
from typing import Any

from xxhash import xxh3_64_hexdigest

from rq.conversation.messages import as_turns
from rq.core.report import Row
from rq.formats.homemade.key_names import KEY_NAMES, find_key, is_clearly_a_rollout, normalise_key
from rq.formats.layout import TASK_KEYS
from rq.formats.source import Source

_DEEPEST, _ROWS_TO_TRY = 4, 20
_ROLLOUT_LISTS = frozenset("rollouts samples generations completions responses attempts trajectories episodes".split())
# A question's options, a problem's tests and an episode's steps may each have a text and a score too
_OTHER_LISTS = frozenset(
    "choices options answers tests test_cases testcases few_shot shots demos steps turns actions trajectory history"
    " events documents docs passages contexts ctxs rubric rubrics criteria".split()
)
_INHERITED_LISTS = frozenset({*KEY_NAMES["input"], *KEY_NAMES["ground_truth"]})


class NestedRow(dict[str, Any]):
    own: list[str]  # The keys that it didn't inherit
    group_key: str | None = None  # A key for its group, if the parent is what asks


def own_keys(row: Row) -> list[str]:
    return row.own if isinstance(row, NestedRow) else list(row)


def unnest(parent: Row, path: str, source: Source) -> list[Any]:
    """Return the rows of the list at a dotted path. Raises ValueError if there is no list."""
    key = max((key for key in parent if f"{path}.".startswith(f"{key}.")), key=len, default=None)
    value = None if key is None else parent[key]
    if key is None or not isinstance(value, list | dict):
        raise ValueError(f"it has no list at {source.cursor.get('records', path)}")
    rest = path[len(key) + 1 :]
    if isinstance(value, dict) and rest:
        return unnest(_child(value, _shared(parent, key)), rest, source)
    children = _children(parent, key)
    if rest:
        return [row for child in children if isinstance(child, dict) for row in unnest(child, rest, source)]
    _group_by_question(children, source)
    return children


def find_records(value: Row, source: Source) -> str | None:
    """Return the path of the one list that plainly holds rollouts, or None."""
    paths = [path for path in lists_in(value) if _holds_rollouts(value, path, source)]
    inner = [path for path in paths if not any(other.startswith(f"{path}.") for other in paths)]
    if len(inner) > 1:  # Lists of text that run side by side are one
        inner = [path for path in inner if _is_output_list(value, path, source)]
    return inner[0] if len(inner) == 1 else None


def lists_in(value: Row, depth: int = _DEEPEST) -> Iterator[str]:
    """Yield the paths of lists of objects or of texts, other than conversations."""
    for key, item in value.items() if depth and len(value) < 1000 else ():
        if isinstance(item, list) and item and not as_turns(item[0] if isinstance(item[0], dict) else None):
            item = item[0]
            if isinstance(item, dict | str) or as_turns(item):
                yield key
        if isinstance(item, dict):
            yield from (f"{key}.{path}" for path in lists_in(item, depth - 1))


def first_row(value: Row, path: str, source: Source) -> Row | None:
    """Return the first row of a list that has an output and a score, or else its very first.

    A failed sample may lack both.
    """
    try:
        rows = [row for row in unnest(value, path, Source(source.path))[:_ROWS_TO_TRY] if isinstance(row, dict)]
    except ValueError:
        return None
    whole = (row for row in rows if all(find_key(name, row, own_keys(row)) for name in ("output", "score")))
    return next(whole, rows[0] if rows else None)


def is_other_list(path: str) -> bool:
    """Whether a list's name says that it holds something else than rollouts, such as tests or an episode's turns."""
    return not _OTHER_LISTS.isdisjoint(map(normalise_key, path.split(".")))


def _holds_rollouts(value: Row, path: str, source: Source) -> bool:
    row = None if is_other_list(path) else first_row(value, path, source)
    if row is None:
        return False
    if mapped := source.mapping.get("output") or source.mapping.get("messages"):
        return mapped.partition(".")[0] in own_keys(row) or mapped in own_keys(row)
    return is_clearly_a_rollout(
        row, own_keys(row), is_expected=normalise_key(path.rpartition(".")[2]) in _ROLLOUT_LISTS
    )


def _is_output_list(value: Row, path: str, source: Source) -> bool:
    row = first_row(value, path, source) or {}
    return (source.mapping.get("output") or find_key("output", row, own_keys(row))) == path.rpartition(".")[2]


def _children(parent: Row, key: str) -> list[Any]:
    items = list(parent[key].values()) if isinstance(parent[key], dict) else parent[key]
    shared = _shared(parent, key)
    if all(isinstance(item, dict) for item in items[:1]):
        return [_child(item, shared) if isinstance(item, dict) else item for item in items]
    # Texts, with their scores and the like in lists beside them
    lists = {name: value for name, value in parent.items() if isinstance(value, list) and len(value) == len(items)}
    lists = {name: value for name, value in lists.items() if not as_turns(value[0]) or isinstance(value[0], list)}
    if len(items) == 1 and (score := find_key("score", shared)) and not find_key("score", lists):
        lists[score] = [shared[score]]  # With one text, the question's score is that text's
    shared = {name: value for name, value in shared.items() if name not in lists}
    return [_child({name: value[at] for name, value in lists.items()}, shared) for at in range(len(items))]


def _shared(parent: Row, key: str) -> Row:
    return {
        name: value
        for name, value in parent.items()
        if name != key and (not isinstance(value, list) or normalise_key(name) in _INHERITED_LISTS)
    }


def _child(own: Row, shared: Row) -> NestedRow:
    child = NestedRow(own)
    child.own = list(own)
    for name, value in shared.items():
        if child.setdefault(name, value) != value:
            child.setdefault(f"parent_{name}", value)
    return child


def _group_by_question(children: list[Any], source: Source) -> None:
    rows = [child for child in children if isinstance(child, NestedRow)]
    if not rows:
        return
    first, task_keys = rows[0], {*TASK_KEYS.split(), source.mapping.get("task"), source.mapping.get("input")}
    question_key = find_key("input", first) or next((key for key in first if key in task_keys), None)
    if question_key and not (find_key("input", first, first.own) or task_keys.intersection(first.own)):
        group_key = f"{source.name}:{source.count('questions')}:{xxh3_64_hexdigest(repr(first[question_key]).encode())}"
        for row in rows:
            row.group_key = group_key
