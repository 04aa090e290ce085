"""Tell a curriculum from a model that gets worse, by the prompts that come more than once."""

import numpy as np

from rq.analysis.diagnosis.run_data import RunData
from rq.analysis.inference.arrays import Floats
from rq.analysis.inference.shifts import Shift

_LEAST_Z, _LEAST_RETURNS = 3, 5


def only_the_prompts_got_harder(run: RunData, values: Floats, shift: Shift) -> bool:
    """Whether returning prompts gain more than the run's curve does, and those of this fall have not fallen."""
    is_used, steps = ~np.isnan(values) & (run.places < len(run.numbers)), len(run.numbers)
    places, values = run.places[is_used], values[is_used]
    curve = np.bincount(places, values, steps) / np.maximum(np.bincount(places, None, steps), 1)
    visits, of_rollout = np.unique(run.frame.clusters[is_used] * steps + places, return_inverse=True)
    prompts, when = np.divmod(visits, steps)
    means = np.bincount(of_rollout, values) / np.bincount(of_rollout)
    returns = np.flatnonzero(prompts[1:] == prompts[:-1]) + 1
    gains = means[returns] - means[returns - 1]
    in_the_fall = gains[(when[returns] >= shift.onset) & (when[returns] <= shift.later.last)]
    if len(in_the_fall) < _LEAST_RETURNS:
        return False
    beyond_the_curve = gains - (curve[when[returns]] - curve[when[returns - 1]])
    get_harder = beyond_the_curve.mean() > _LEAST_Z * beyond_the_curve.std() / len(returns) ** 0.5
    return bool(get_harder and in_the_fall.mean() > shift.size / 3)
