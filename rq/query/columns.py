"""SQL for the keys and values that analyses hand to `Selection.aggregate`, over an entry `e`."""

from collections import defaultdict
from collections.abc import Mapping

from rq.store.episodes import OPENING_PROMPT
from rq.store.record import COLUMNS, of_group
from rq.store.sql import in_refs

# Keys give refs. The plus has SQLite sort, where it might walk a whole index for the sake of its order
STEP = "e.step"
GROUP = "+e.grp"
EACH_VALUE = "each.value"

ID, SCORE, CHARS = COLUMNS["id"].sql, COLUMNS["score"].sql, COLUMNS["chars"].sql
ENTRY, WORDING, OUTPUT_HASH = "e.ref", OPENING_PROMPT, "e.output_hash"
HAS_INPUT = f"{OPENING_PROMPT} NOT IN (SELECT ref FROM prompts WHERE ifnull(input, '') = '')"
TRAINING_ROW = "e.training_row"  # NULL where the prompt has none
TRUNCATED = "e.truncated"  # NULL where the dump does not say how a rollout ended
# Of the whole group, whatever the filter. NULL where there is none
GROUP_ID, GROUP_SCORED, GROUP_MEAN = of_group("id"), of_group("scored"), of_group("score_mean")

ROLLOUTS = "count(*)"
FIRST_ENTRY = "min(+e.ref)"


def by_step(values: Mapping[int, str]) -> str:
    """Combine a piece of SQL for each step into one, which goes by the step that an entry is in."""
    steps: defaultdict[str, list[int]] = defaultdict(list)
    for step, value in values.items():
        steps[value].append(step)
    if len(steps) < 2:
        return next(iter(steps), "NULL")
    cases = " ".join(f"WHEN e.step {in_refs(refs)} THEN {value}" for value, refs in steps.items())
    return f"CASE {cases} END"


def bin_index(value: str, width: float) -> str:
    """SQL for the number of a value's bin.

    A nudge keeps 0.3 in the bin that starts at 0.3, and CAST is made to round down.
    """
    index = "CAST(scaled AS INTEGER) - (scaled < CAST(scaled AS INTEGER))"
    return f"(SELECT {index} FROM (SELECT {value} / {width!r} + 1e-9 AS scaled))"
