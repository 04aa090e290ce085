"""The samples that lm-evaluation-harness logs: a line for each document and each filter that graded it."""

import re
from collections import defaultdict
from typing import Any

from rq.core.report import Row
from rq.core.values import as_integer, as_number, dig
from rq.formats.layout import Layout, has
from rq.formats.scores import first_metric
from rq.formats.source import Source

_TASK_IN_NAME = re.compile(r"samples_(.+)_\d{4}-\d\d-\d\dT")
_NOT_METRICS = "doc_id doc target arguments resps filtered_resps filter doc_hash prompt_hash target_hash".split()


def _metrics(sample: Row) -> Row:
    names = sample.get("metrics") or [key for key in sample if key not in _NOT_METRICS]  # Older versions list none
    return {name: sample.get(name) for name in names}


def _grades(source: Source) -> dict[Any, list[tuple[Any, Row]]]:
    """Return each document's filters with their metrics. The lines of one filter all come before those of the next."""
    if "grades" not in source.cache:
        source.cache["grades"] = grades = defaultdict(list)
        for _, sample, _ in source.values_from_start():
            if (document := as_integer(dig(sample, "doc_id"))) is not None:
                grades[document].append((sample.get("filter"), _metrics(sample)))
    found: dict[Any, list[tuple[Any, Row]]] = source.cache["grades"]
    return found


def _rows(sample: Row, source: Source) -> list[Row]:
    document = as_integer(sample["doc_id"])
    filters = _grades(source).get(document, [])
    if len(filters) > 1 and source.count_occurrence(str(document)) > 1:
        return []
    requests = _requests(sample["arguments"])
    row = sample | {"prompt": requests[0][0], "response": _response(sample["resps"], requests, source)}
    row["ground_truth"] = _truth(sample.get("target"), requests)
    row["score"] = first_metric(_metrics(sample), source)
    if len(filters) > 1:
        row["filters"] = {str(name or number): metrics for number, (name, metrics) in enumerate(filters)}
        source.note(f"the score is by the filter '{next(iter(row['filters']))}'. The others are in the field 'filters'")
    if task := _TASK_IN_NAME.match(source.name):
        row |= {"data_source": task[1], "task": f"{task[1]}/{document}"}
    return [row]


def _requests(arguments: Any) -> list[list[Any]]:
    """List each request's arguments, which older versions save as lists."""
    if not isinstance(arguments, dict):
        return list(arguments)
    requests = [arguments[f"gen_args_{at}"] for at in range(len(arguments))]
    return [[request[f"arg_{at}"] for at in range(len(request))] for request in requests]


def _truth(target: Any, requests: list[list[Any]]) -> Any:
    """Return the target, or the choice that it is the number of."""
    choice = dig(requests, f"{target}.-1") if len(requests) > 1 and str(target).isdigit() else None
    return choice if isinstance(choice, str) else target


def _response(responses: list[Any], requests: list[list[Any]], source: Source) -> Any:
    """Return what the model wrote, or else the choice that it found likeliest."""
    if not isinstance(requests[0][-1], str):  # The settings for generating, where a choice has its text
        if len(responses[0]) > 1:
            source.note("each document has several responses but one grade, so only the first is its output")
        return responses[0][0]
    likelihoods = [as_number(dig(response, "0.0")) for response in responses]
    known = [(likelihood, at) for at, likelihood in enumerate(likelihoods) if likelihood is not None]
    return requests[max(known, key=lambda pair: pair[0])[1]][-1] if len(known) > 1 else None


LM_EVAL = Layout(
    "lm-eval",
    has("doc_id", "arguments", "resps", "filtered_resps"),
    {"input": "prompt", "output": "response", "score": "score", "ground_truth": "ground_truth", "task": "task"},
    rows=_rows,
    needs_output=False,
    files_are_numbered=False,
    split="val",
)
