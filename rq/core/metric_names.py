"""What each framework calls the metrics that have a meaning, such as entropy."""

import re
from collections.abc import Iterable
from fnmatch import fnmatchcase
from functools import lru_cache

# The best name first. `*` stands for any text
_NAMES = {
    "entropy": "actor/entropy entropy entropy/mean entropy/all/mean optim/entropy rollout/entropy approx_entropy"
    " policy/policy_entropy policy/entropy actor/entropy_loss entropy_loss",
    "kl": "actor/kl_loss actor/reward_kl_penalty critic/kl kl kl_loss kl_policy_base kl_penalty objective/kl"
    " policy/policy_kl",
    "grad_norm": "actor/grad_norm grad_norm optim/grad_norm policy/raw_grad_norm policy/grad_norm gradient_norm",
    "clip_fraction": "actor/pg_clipfrac clip_ratio/region_mean pg_clipfrac is_masked/mean clip_ratio clip_fraction",
    "learning_rate": "actor/lr learning_rate lr-pg_0 optim/lr lr",
    "response_length": "response_length/mean completions/mean_length rollout/response_len/mean completion_length"
    " env/all/ac_tokens_per_turn agg/effective/num_output_tokens/mean mean_gen_tokens_per_sample response_length",
    "truncated": "response_length/clip_ratio completions/clipped_ratio rollout/truncated_ratio truncation_rate"
    " agg/effective/*/is_truncated/mean truncated",
    "reward": "critic/score/mean critic/rewards/mean reward rollout/raw_reward env/all/reward/total"
    " agg/all/*/reward/mean agg/effective/*/reward/mean reward/mean reward/avg_raw_reward reward_mean mean_reward",
    "mismatch": "training/rollout_probs_diff_mean rollout_corr/k3_kl rollout_corr/kl"
    " sampling/sampling_logp_difference/mean rollout_correction/k3_kl rollout_correction/kl"
    " train_rollout_logprob_abs_diff train_rollout_kl optim/kl_sample_train_v2 optim/kl_sample_train_v1"
    " mismatch_kl/all/mean gen_kl_error token_mult_prob_error mismatch",
}
MEANINGS = tuple(_NAMES)
_PATTERNS = [(meaning, pattern) for meaning, names in _NAMES.items() for pattern in names.split()]
_OF_VALIDATION = re.compile(r"(?:val|eval|test|validation)[-_/]")


@lru_cache(maxsize=1 << 14)
def _place(name: str) -> int | None:
    plain = name.removeprefix("train/")  # As TRL, slime and NeMo-RL put before their names
    return next((at for at, (_, pattern) in enumerate(_PATTERNS) if fnmatchcase(plain, pattern)), None)


def meaning_of(name: str) -> str | None:
    place = _place(name)
    return None if place is None else _PATTERNS[place][0]


def names_by_meaning(names: Iterable[str]) -> dict[str, str]:
    """For each meaning that some of these names have, the best of them. The meanings are in the order of MEANINGS."""
    chosen: dict[str, str] = {}
    for place, name in sorted((place, name) for name in names if (place := _place(name)) is not None):
        chosen.setdefault(_PATTERNS[place][0], name)
    return chosen


def is_of_validation(name: str) -> bool:
    return bool(_OF_VALIDATION.match(name))
