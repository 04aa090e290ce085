"""lighteval's details: a row for each document, in a folder for each model and time."""

import re

from rq.conversation.messages import decoded
from rq.core.report import Row
from rq.core.values import dig
from rq.formats.layout import Layout
from rq.formats.scores import first_metric
from rq.formats.source import Source

_TIME = r"\d{4}-\d\d-\d\dT[\d.:-]+"
_TASK_IN_NAME = re.compile(rf"details_(.+)_{_TIME}\.")


def _is_detail(row: Row, source: Source) -> bool:
    is_current = isinstance(row.get("doc"), dict) and isinstance(row.get("model_response"), dict) and "metric" in row
    return is_current or {"full_prompt", "predictions", "metrics"} <= row.keys()


def _rows(detail: Row, source: Source) -> list[Row]:
    doc = detail.get("doc") or detail  # Older versions have one flat row
    choices, golds = doc.get("choices") or [], doc.get("gold_index")
    truths = detail.get("gold") or [dig(choices, str(at)) for at in (golds if isinstance(golds, list) else [golds])]
    row = detail | {
        "prompt": dig(detail, "model_response.input") or doc.get("query") or detail.get("full_prompt"),
        "ground_truth": truths[0] if len(truths) == 1 else truths or None,
    }
    if task := _TASK_IN_NAME.match(source.name):
        row["data_source"] = task[1]
    responses = _responses(detail, choices)
    if len(responses) > 1:
        source.note(
            "each document has several responses, and its metrics are of them all, so the rollouts are unscored"
        )
        return [row | {"response": response} for response in responses]
    score = first_metric(decoded(detail.get("metric", detail.get("metrics"))) or {}, source)
    return [row | {"response": dig(responses, "0"), "score": score}]


def _responses(detail: Row, choices: list[str]) -> list[str]:
    """Return what the model wrote, or else the choice that it found likeliest."""
    written = dig(detail, "model_response.text") or decoded(detail.get("predictions")) or []
    flat = written[0] if isinstance(dig(written, "0"), list) else written
    texts = [text for text in ([flat] if isinstance(flat, str) else flat) if isinstance(text, str)]
    likelihoods = dig(detail, "model_response.logprobs") or []
    if texts or len(likelihoods) != len(choices) or len(choices) < 2:
        return texts
    return [choices[likelihoods.index(max(likelihoods))]]


LIGHTEVAL = Layout(
    "lighteval",
    _is_detail,
    {"input": "prompt", "output": "response", "score": "score", "ground_truth": "ground_truth"},
    rows=_rows,
    needs_output=False,
    files_are_numbered=False,
    own_folders=_TIME,
    split="val",
)
