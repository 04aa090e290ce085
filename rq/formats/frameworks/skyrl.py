"""SkyRL's evaluation dumps."""

from rq.core.values import as_number
from rq.formats.layout import Layout, has
from rq.formats.records import Record
from rq.formats.scores import total
from rq.formats.source import Source


def _sum_token_scores(record: Record, _: Source) -> None:
    if isinstance(scores := record.extra.get("score"), list):
        record.score, record.tokens = total([as_number(score) for score in scores]), len(scores)


SKYRL = Layout(
    "skyrl",
    has("input_prompt", "output_response"),
    {"ground_truth": "env_extras.reward_spec.ground_truth env_extras.reward_model.ground_truth"},
    finish=_sum_token_scores,
    step_in_path=(r"/global_step_(\d+)_evals/",),
    files_are_numbered=False,
    own_folders=r"global_step_\d+_evals|eval_only",
    split="val",
)
