"""Set or take off a label of the rollout on the screen."""

import re

from rq.api.browser import Browser, View
from rq.core.errors import QueryError
from rq.labels.commands import set_by_hand, take_off
from rq.labels.values import checked_name, typed_value

_TYPED = re.compile(r"""\s*(\S+)\s+(?:"([^"]+)"|'([^']+)'|(\S+))\s*(?:--note\s+)?(.*?)\s*""")


def label_current(browser: Browser, typed: str) -> View:
    """`typed` is a name, a value that may be in quotes, and any note."""
    view, found = browser.view, _TYPED.fullmatch(typed)
    if not (found and view.record):
        raise QueryError("Type NAME VALUE and any note, or NAME --remove." if view.record else "There is no rollout.")
    name, value, refs = checked_name(found[1]), found[2] or found[3] or found[4], [view.refs[view.place]]
    if value == "--remove":
        return browser.reload(f"Took {name} off." if take_off(browser.runner, name, refs) else f"It has no {name}.")
    set_by_hand(browser.runner, name, typed_value(value), found[5] or None, refs)
    return browser.reload(f"Set {name} to {value}.")
