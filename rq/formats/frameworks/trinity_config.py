"""Follow a Trinity-RFT YAML configuration to its buffers and its tokenizer."""

import os
import re
from typing import Any

from rq.core.errors import IngestError
from rq.core.values import dig
from rq.formats.layout import NamedDumps

_INTERPOLATION = re.compile(r"\$\{([^${}]*)\}")


def read_configuration(path: str) -> NamedDumps | None:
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
        raise IngestError(_why_none(path, candidates))
    try:
        model = setting("model.model_path")
    except IngestError:
        model = ""  # The rollouts are worth having without it
    return NamedDumps(list(dict.fromkeys(buffers)), (_located(model, path) or model) if model else None)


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
    """OmegaConf's ${oc.env:NAME,default} and ${other.key}, innermost first."""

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
    """A relative path was relative to wherever the run was launched: try here, then the configuration's folders."""
    bases = [os.getcwd(), os.path.dirname(config_path)]
    while bases[-1] != os.path.dirname(bases[-1]) and len(bases) < 4:
        bases.append(os.path.dirname(bases[-1]))
    paths = (os.path.abspath(os.path.join(base, os.path.expanduser(location))) for base in bases)
    return next(filter(os.path.exists, paths), None)


def _why_none(path: str, candidates: list[str]) -> str:
    for candidate in candidates:
        if server := re.match(r"postgres|mysql", candidate):
            name = "PostgreSQL" if server[0] == "postgres" else "MySQL"
            return (
                f"{path} keeps its buffer in {name}, which rq can't read. Copy the buffer's tables to a SQLite file"
                " (db-to-sqlite does this) and ingest that, or give the buffer a sqlite:/// path"
            )
    return f"found no buffer for {path}. Looked for {', '.join(candidates[:4])}. Run rq where the job was launched"
