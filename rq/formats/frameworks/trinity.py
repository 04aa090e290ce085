"""Trinity-RFT's experiences, from JSON Lines or from a SQLite buffer."""

import os
import re
from typing import Any

from rq.core.errors import IngestError
from rq.core.report import Row
from rq.core.values import as_integer, dig
from rq.formats import token_ids
from rq.formats.containers.trinity_buffer import TRINITY_BUFFER
from rq.formats.layout import ConfiguredDumps, Layout
from rq.formats.records import Record
from rq.formats.source import Source

_INTERPOLATION = re.compile(r"\$\{([^${}]*)\}")


def _read_configuration(path: str) -> ConfiguredDumps | None:
    if not path.endswith((".yaml", ".yml")):
        return None
    config = _load(path)

    def setting(key: str, default: str = "") -> str:
        value = dig(config, key)
        return default if value is None else _resolved(str(value), config, path)

    if setting("algorithm.algorithm_type").lower() in ("sft", "dpo"):
        raise IngestError(
            f"{path} trains on a fixed dataset ({setting('algorithm.algorithm_type')}): it has no rollouts"
        )
    trainer = "buffer.trainer_input.experience_buffer"
    named = [
        setting(key) for key in ("data_processor.experience_pipeline.input_save_path", "buffer.explorer_output.path")
    ]
    named += [setting(f"{trainer}.path"), setting("explorer.db_url")]
    candidates = [location.removeprefix("sqlite:///") for location in named if location]
    job = [setting("project", "Trinity-RFT"), setting("group"), setting("name", "rft")]
    stages = dig(config, "stages")
    stage_names = [str(dig(stage, "stage_name", "")) for stage in stages] if isinstance(stages, list) else []
    defaults = ["explorer_output"] + (
        [] if setting(f"{trainer}.path") else [setting(f"{trainer}.name", "experience_buffer")]
    )
    try:
        root = setting("checkpoint_root_dir")
    except IngestError:
        if not candidates:
            raise
        root = ""
    for stage in ["", *stage_names]:
        folder = os.path.join(root, *job, stage, "buffer")
        candidates += [os.path.join(folder, name + suffix) for name in defaults for suffix in (".db", ".jsonl")]
    buffers = [found for candidate in candidates if (found := _located(candidate, path))]
    if not buffers:
        raise IngestError(_explain_no_buffer(path, candidates))
    try:
        model = setting("model.model_path")
    except IngestError:
        model = ""  # The rollouts are worth having without it
    return ConfiguredDumps(list(dict.fromkeys(buffers)), (_located(model, path) or model) if model else None)


def _load(path: str) -> dict[str, Any]:
    import yaml

    try:
        with open(path, "rb") as file:
            config = yaml.safe_load(file)
    except (yaml.YAMLError, RecursionError) as error:
        raise IngestError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(config, dict) or not config.keys() & {"buffer", "checkpoint_root_dir"}:
        raise IngestError(f"{path} is YAML, but not a Trinity-RFT configuration: it has no 'buffer' section")
    return config


def _resolved(text: str, config: dict[str, Any], path: str) -> str:
    """Fill in OmegaConf's ${oc.env:NAME,default} and ${other.key}, innermost first."""

    def replace(found: re.Match[str]) -> str:
        if found[1].startswith("oc.env:"):
            name, has_default, default = found[1].removeprefix("oc.env:").partition(",")
            value = os.environ.get(name.strip(), default.strip().strip("'\"") if has_default else None)
            advice = f"Set {name.strip()} as it was for the run"
        else:
            value, advice = dig(config, found[1]), "Name the buffer itself"
        if not isinstance(value, str | int | float):
            raise IngestError(f"{path} uses {found[0]}, which has no value here. {advice}")
        return str(value)[:4096]

    for _ in range(10):
        text = _INTERPOLATION.sub(replace, text[:4096])
    return text


def _located(location: str, config_path: str) -> str | None:
    """Find a path that was relative to where the run was launched: try here, then the configuration's folders."""
    bases = [os.getcwd(), os.path.dirname(config_path)]
    while bases[-1] != os.path.dirname(bases[-1]) and len(bases) < 4:
        bases.append(os.path.dirname(bases[-1]))
    paths = (os.path.abspath(os.path.join(base, os.path.expanduser(location))) for base in bases)
    return next(filter(os.path.exists, paths), None)


def _explain_no_buffer(path: str, candidates: list[str]) -> str:
    for candidate in candidates:
        if server := re.match(r"postgres|mysql", candidate):
            name = "PostgreSQL" if server[0] == "postgres" else "MySQL"
            return (
                f"{path} keeps its buffer in {name}, which rq can't read. Copy the buffer's tables to a SQLite file"
                " (db-to-sqlite does this) and ingest that, or give the buffer a sqlite:/// path"
            )
    return f"found no buffer for {path}. Looked for {', '.join(candidates[:4])}. Run rq where the job was launched"


_EID = ("batch", "task", "run", "step", "suffix")


def _recognise(row: Row, source: Source) -> bool:
    if source.container is TRINITY_BUFFER or isinstance(row.get("eid"), dict):
        return "chosen_text" not in row and row.get("type") != "dpo"
    return {"prompt_text", "info", "metrics"} <= row.keys() and "chosen" not in row


def read_eid(record: Record, eid: Row) -> None:
    """Read an experience's id, in which `batch` is the training step and `step` is the turn within an episode."""
    parts = [str(eid.get(part, "")) for part in _EID]
    record.request_id = "/".join(parts)
    if eid.get("batch") not in (None, "", 0):  # As Trinity leaves it when unset
        record.step = as_integer(eid["batch"])
        record.group_id, record.episode = "/".join(parts[:2]), "/".join(parts[:3])
        record.turn = as_integer(eid.get("step"))


def _finish(record: Record, source: Source) -> None:
    extra = record.extra
    if isinstance(extra.get("eid"), dict):
        read_eid(record, extra["eid"])
    elif record.group_id and "/" in record.group_id:
        record.step = as_integer(record.group_id.partition("/")[0])
    if record.step is None and "step" not in source.mapping:
        source.note("Trinity recorded no step for some rollouts. The nearest thing: --map step=info.model_version")
    # Trinity saves a rollout as explored, and again as the trainer gets it
    record.twin = record.request_id
    record.twin_rank = source.name.startswith("explorer_output") or extra.get("table") == "pipeline_input"
    if record.stop_reason == "prompt_truncated" and record.score == 0:
        record.score, extra["reward"] = None, 0.0
    if isinstance(ids := extra.get("tokens"), list):
        _read_tokens(record, source, ids)
    elif record.output is None:
        source.note("Trinity saved no text for some rollouts. Only a SQL buffer keeps the token ids to rebuild it from")


def _read_tokens(record: Record, source: Source, ids: list[int]) -> None:
    mask, boundary = record.extra.get("action_mask") or [], record.extra.get("prompt_length") or 0
    if boundary <= 1 and 0 < len(mask) < len(ids):  # Some versions leave it at 1 for a conversation
        boundary = len(ids) - len(mask)
    record.tokens = len(ids) - boundary
    token_ids.tokenizer_for(source)  # Remembered for `show --tokens`, even if there is text
    if record.input is None or record.output is None:
        token_ids.decode_into(record, source, ids[:boundary], ids[boundary:], mask[len(mask) - record.tokens :])


TRINITY = Layout(
    "trinity",
    _recognise,
    {
        "input": "prompt_text",
        "output": "response_text",
        "score": "reward",
        "request_id": "unique_id",
        "group_id": "group_id run_id",
        "stop_reason": "truncate_status",
        "tokens": "response_length",
        "advantage": "",
    },
    finish=_finish,
    needs_output=False,
    step_in_path=(),
    files_are_numbered=False,
    companion=lambda path: f"{path}-wal",
    dumps_named_by=_read_configuration,
)
