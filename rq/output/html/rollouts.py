"""Rollouts on a page, drawn from the same pieces of text as on a terminal."""

import re
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby
from operator import itemgetter

from rq.api import LABELS
from rq.conversation.messages import image_paths
from rq.conversation.segments import is_an_exchange
from rq.conversation.turns import last_user_turn
from rq.core.jsontext import as_text
from rq.core.report import Row
from rq.core.values import VERIFIER_OUTPUT, task_name
from rq.core.wording import number, steps_in_words
from rq.output.detail import Detail
from rq.output.html.text import escaped, folded
from rq.output.transcript import shown_segments

_FACTS = ("advantage", "chars", "tokens", "stop_reason", "request_id", "group_id", "prompt_id", "ground_truth")
_SHOWN_OF_A_RESULT, _SHOWN_OF_A_TASK, _TASK_IN_THE_LIST = 500, 700, 70  # Characters


def index_html(records: list[Row], id_length: int) -> str:
    """A list to jump from."""
    rows = (
        f'<tr><td><a href="#{record["id"]}">{record["id"][:id_length]}</a></td><td class="number">{_score(record)}</td>'
        f'<td class="number">{"" if record["step"] is None else record["step"]}</td>'
        f"<td>{escaped(_task(record))} {_labels(record)}</td></tr>"
        for record in records
    )
    step = "step" if any(record["step"] is not None for record in records) else ""
    head = f'<tr><th>id</th><th class="number">score</th><th class="number">{step}</th><th>task</th></tr>'
    return f'<nav class="scrolls" id="list"><table>{head}{"".join(rows)}</table></nav>'


def rollout_html(record: Row, detail: Detail, id_length: int, role: str = "", is_open: bool = True) -> str:
    detail = replace(detail, is_for_reading=True, has_turn_rules=False)
    step = None if record["step"] is None else steps_in_words(record["step"], None)
    task = task_name(record["extra"])
    names = [role, record["id"][:id_length], record["run"], record["split"], step, task and f"task {task}"]
    title = " · ".join([*filter(None, names), "no score" if record["score"] is None else f"score {_score(record)}"])
    facts = {key: record[key] for key in _FACTS if record[key] is not None} | record["extra"]
    pairs = "".join(f"<dt>{escaped(key)}</dt><dd>{escaped(detail.value(own).plain)}</dd>" for key, own in facts.items())
    verifier = list(detail.verifier(record))[1:]  # Less its rule
    parts = [
        f'<details class="rollout" id="{record["id"]}"{" open" * is_open}>',
        f"<summary>{escaped(title)} {_labels(record)}</summary>",
        f"<details><summary>Fields</summary><dl>{pairs}</dl></details>",
        _with_image_paths("".join([*_input(record, detail), *_turns(record, detail)]), record),
        *(f"<h3>The end of {VERIFIER_OUTPUT}</h3>{folded(text)}" for text in verifier),
        "</details>",
    ]
    return "\n".join(parts)


def _score(record: Row) -> str:
    return "" if record["score"] is None else number(record["score"])


def _task(record: Row) -> str:
    name, question = task_name(record["extra"]), " ".join(last_user_turn(record["input"] or "")[:400].split())
    opening = question if len(question) <= _TASK_IN_THE_LIST else f"{question[:_TASK_IN_THE_LIST]}…"
    return f"{name}: {opening}" if name else opening


def _labels(record: Row) -> str:
    return " ".join(
        f'<span class="label" title="{escaped(producer)}">{escaped(name)} {escaped(as_text(value))}</span>'
        + (f' <span class="note">{escaped(note)}</span>' if note else "")
        for name, value, note, producer in record[LABELS]
    )


def _input(record: Row, detail: Detail) -> Iterator[str]:
    whole, task = detail.input(record), detail.task(record)
    if task:
        yield f"<details><summary>The whole input</summary>{folded(whole, len(whole))}</details>"
    yield f'<div class="task">{folded(task or whole, _SHOWN_OF_A_TASK)}</div>'


def _turns(record: Row, detail: Detail) -> Iterator[str]:
    has_turns = is_an_exchange(shown_segments(record))
    for turn, own in groupby(detail.output(record), itemgetter(0)):
        if has_turns and turn:
            anchor = f"{record['id']}-{turn}"
            yield f'<h3 id="{anchor}"><a href="#{anchor}">turn {turn}</a></h3>'
        for _, text in own:
            kind = {"→": "call", "←": "result", "✗": "result"}.get(text.plain[:1] if has_turns else "", "said")
            yield f'<div class="{kind}">{folded(text, _SHOWN_OF_A_RESULT) if kind == "result" else folded(text)}</div>'


def _with_image_paths(html: str, record: Row) -> str:
    """The text has only <image> for an image. Its path is in the dump's messages."""
    placeholder = escaped("<image>")
    paths = list(image_paths(record["extra"])) if placeholder in html else []
    if not any(paths):
        return html
    if len(paths) != html.count(placeholder):
        return f'{html}<p class="note">Images: {escaped(", ".join(filter(None, paths)))}</p>'
    shown = iter(escaped(f"<image: {path}>") if path else placeholder for path in paths)
    return re.sub(placeholder, lambda _: next(shown), html)
