"""What names say of runs: those that records give to their run or model, and those of files."""

import os
import re
from collections.abc import Iterable
from functools import lru_cache, partial

from rq.core import jsontext
from rq.core.report import Row
from rq.core.values import dig
from rq.formats.cursor import Cursor
from rq.formats.homemade.key_names import normalise_key
from rq.formats.layout import Layout
from rq.formats.records import Record

_MOST_NAMES = 128  # A key with more values than this names rollouts, not runs
_LONGEST_NAME = 250
_AGENT_KEYS = frozenset({"agent", "agent_id", "agent_name", "role", "player", "player_id"})
_EPISODE_KEYS = ("episode", "episode_id", "game_id", "conversation_id", "trajectory_id")

_TIME = r"20\d\d[-_]?[01]\d[-_]?[0-3]\d(?:[T_ -]{0,2}\d\d[-_:.]?\d\d(?:[-_:.]?\d\d(?:\.\d+)?)?(?:Z|\+\d\d[-:]\d\d)?)?"
_HASH = r"[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}|(?=[a-f]*\d)[0-9a-f]{7,}"
_COUNTED = "(?:global[_-]?)?step|checkpoint|ckpt|iter|iteration|epoch|(?:local_|dp_?)?rank|shard|worker|version"
_COUNTED_FILES = (
    "part|chunk|batch|gpu|node|proc|process|pid|dp|tp|run|try|trial|attempt|round|rep|repeat|seed|sample|rollout"
    "|episode|task|split|actor|engine"
)
# Files with these words hold parts of one run
_OUTCOMES = (
    "(?:in)?correct|right|wrong|pass(?:ed)?|fail(?:ed|ures?)?|success(?:es|ful)?|errors?|accepted|rejected|chosen|kept"
    "|dropped|filtered|latest|train|val|valid|validation"
)
_SETTING = "(?<!temp[_-])(?<!temperature[_-])(?<!kl[_-])(?<!beta[_-])(?<!shot[_-])(?<![0-9]e-)"
_MODEL_FAMILY = re.compile(r"gpt|llama|qwen|claude|gemma|gemini|phi\b|grok|glm|mistral|olmo|kimi", re.IGNORECASE)


def _words(*patterns: str) -> re.Pattern[str]:
    """Match any of these as whole words of a name, with the separator before them. A decimal number is one word."""
    return re.compile(rf"(?i)(?:\A|[-_ /@:]|(?<!\d)\.|\.(?!\d))(?:{'|'.join(patterns)})(?=\Z|[-_ /@:]|\.(?!\d))")


_IN_A_VALUE = _words(_TIME, _HASH, rf"(?:{_COUNTED})[-_=]?\d+", r"(?<![^/@])\d+")
_IN_ANY_FILE = (_TIME, _HASH, rf"(?:{_COUNTED}|{_COUNTED_FILES})[-_=]?\d+", r"\d+[-_]?of[-_]?\d+", _OUTCOMES)
_IN_A_MODELS_FILE = _words(*_IN_ANY_FILE)
_IN_A_FILE = _words(*_IN_ANY_FILE, rf"{_SETTING}\d+")


@lru_cache(maxsize=4096)
def name_of_value(value: str) -> str:
    """Take the counters, ranks and times out of a run's or a model's name, so that `ppo-step-80` is `ppo`."""
    return _IN_A_VALUE.sub("", value).strip("-_ /")


def name_of_file(file_name: str) -> str:
    """Take them out of a file's name too. There any number by itself is a counter, unless the name is a model's."""
    stem = os.path.splitext(file_name)[0]
    return (_IN_A_MODELS_FILE if _MODEL_FAMILY.search(stem) else _IN_A_FILE).sub("", stem).strip("-_ .")


def run_keys_among(layout: Layout, keys: Iterable[str]) -> list[str]:
    """Return the keys and paths that may name a run in a record with these keys, however it spells them."""
    spelled = {normalise_key(key): key for key in keys}
    paths = (path.partition(".") for path in layout.run_keys.split())
    return [spelled[outer] + dot + inner for outer, dot, inner in paths if outer in spelled]


def names_in(extra: Row, keys: list[str]) -> dict[str, str]:
    values = {key: dig(extra, key) for key in keys}
    return {key: name_of_value(own) for key, own in values.items() if type(own) is str and len(own) <= _LONGEST_NAME}


class NameTracker:
    """Notes in a file's cursor which runs and models its records name, and at which steps."""

    def __init__(self, layout: Layout, cursor: Cursor) -> None:
        self._cursor = cursor
        self._keys_among = lru_cache(maxsize=64)(partial(run_keys_among, layout))

    def add(self, record: Record) -> None:
        keys = self._keys_among(tuple(record.extra))
        found = keys and names_in(record.extra, keys)
        if not found or (seen := self._cursor.setdefault("run_names", {})) is None:
            return
        names = jsontext.dumps(found)
        steps = [step for step in (*seen.get(names, ()), record.step) if step is not None]
        seen[names] = [min(steps), max(steps)] if steps else []
        if len(seen) > _MOST_NAMES or self._is_another_agent(record, names):
            self._cursor["run_names"] = None

    def _is_another_agent(self, record: Record, names: str) -> bool:
        """Whether a record goes on with the episode of the one before it, under another name."""
        episode = record.episode
        if episode is None and not _AGENT_KEYS.isdisjoint(record.extra):
            ids = [record.extra[key] for key in _EPISODE_KEYS if key in record.extra]
            episode = jsontext.dumps(ids) if ids else record.request_id
        if episode is None:
            return False
        last_episode, last_names = self._cursor.get("last_agent", (None, None))
        self._cursor["last_agent"] = episode, names
        return episode == last_episode and names != last_names
