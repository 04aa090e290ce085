"""How often rq's own processes look for garbage in cycles."""

import gc

_OBJECTS_BETWEEN_COLLECTIONS = 20_000


def collect_seldom() -> None:
    """Raise Python's threshold, at which the collector took a fifth of the writer's time and found almost nothing."""
    gc.set_threshold(_OBJECTS_BETWEEN_COLLECTIONS)
