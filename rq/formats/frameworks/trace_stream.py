"""prime-rl's trace stream. Which step trained on a trace, and with what advantage, is written beside it, later."""

import glob
import os
from typing import Any

from rq.core.report import Row
from rq.formats.containers.json_stream import json_values
from rq.formats.source import Change, Source

FOLDERS = "monitors(?=/file/traces/)|(?<=/monitors/)file|(?<=/monitors/file/)traces|(?<=/file/traces/)stream"
_MOST_IN_FLIGHT = 8192  # A trace that so many others have overtaken will be in no batch


def annotations_index(path: str) -> str:
    return os.path.join(_annotations_folder(path), "orchestrator.index.jsonl")


def annotated(trace: Row, source: Source) -> Row:
    if os.path.basename(os.path.dirname(source.path)) != "stream":
        return trace
    if "annotations" not in source.memo:
        source.memo["annotations"] = _annotations(source.path)
    info = source.memo["annotations"].get(trace.get("id"), {})
    if "ship" not in info:
        waiting = source.cursor.setdefault("waiting", [])
        waiting.append(trace.get("id"))
        del waiting[:-_MOST_IN_FLIGHT]
    return trace | {"info": _merged(trace.get("info"), info)} if info else trace


def revisit(source: Source) -> Change:
    waiting = source.cursor.get("waiting", ())
    annotations = _annotations(source.path) if waiting else {}
    has_shipped = any("ship" in annotations.get(str(trace), ()) for trace in waiting)
    return Change.OUTDATED if has_shipped else Change.CONTINUED


def _annotations_folder(path: str) -> str:
    return os.path.join(os.path.dirname(os.path.dirname(path)), "annotations")


def _annotations(path: str) -> dict[str, Row]:
    """By trace. A producer's index has all that its chunks have, less the per-token lists."""
    folder, paths = glob.escape(_annotations_folder(path)), []
    indexes = sorted(glob.glob(f"{folder}/*.index.jsonl"))
    for chunk in sorted(glob.glob(f"{folder}/*/*.jsonl") + glob.glob(f"{folder}/*/*.jsonl.zst")):
        if f"{os.path.dirname(chunk)}.index.jsonl" not in indexes:
            paths.append(chunk)
    infos: dict[str, Row] = {}
    for value in (value for each in (*paths, *indexes) for value in json_values(Source(each))):
        line = value.data
        if isinstance(line, dict) and isinstance(line.get("trace_id"), str) and isinstance(line.get("info"), dict):
            infos[line["trace_id"]] = _merged(infos.get(line["trace_id"]), line["info"])
    return infos


def _merged(earlier: Any, later: Any) -> Any:
    if not (isinstance(earlier, dict) and isinstance(later, dict)):
        return later
    return earlier | {key: _merged(earlier.get(key), value) for key, value in later.items()}
