"""IFEval's results. It grades the same responses twice, in a strict file and in a loose one."""

import os

from rq.formats.layout import Layout, has


def _strict_file(path: str) -> str | None:
    before, loose, after = path.rpartition("eval_results_loose")
    strict = f"{before}eval_results_strict{after}"
    return strict if loose and os.path.isfile(strict) else None


IFEVAL = Layout(
    "ifeval",
    has("follow_all_instructions", "prompt", "response"),
    {"score": "follow_all_instructions"},
    files_are_numbered=False,
    split="val",
    preferred_file=_strict_file,
)
