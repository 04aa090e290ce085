"""Find a rollout's fields among keys of any case and spacing, and tell a rollout from a row of a data set."""

import re
from collections.abc import Callable, Iterable
from functools import lru_cache
from typing import Any

from rq.conversation.messages import as_turns
from rq.core.report import Row
from rq.core.values import as_integer, as_number
from rq.formats.layout import COMMON_KEYS
from rq.formats.records import has_assistant_turn

_MODELS_OUTPUTS = (
    "full_model_response full_response full_output full_completion raw_response raw_output raw_completion"
    " model_response model_output model_completion model_generation llm_response llm_output"
    " generated_response generated_output generated_text generated generation generated_answer generated_solution"
).split()
_VAGUE_OUTPUTS = "output_text completion_text text content reply model_answer code prediction pred".split()
_CLEAR_TRUTH_KEYS = (
    "gts ground_truth expected_answer gold gold_answer golden_answer gold_label gt gt_answer ground_truth_answer"
    " reference_answer correct_answer true_answer target_answer"
)
_CORRECTNESS_KEYS = "correct is_correct correctness success is_success passed solved".split()
_MORE = {
    "input": "user_prompt prompt_str input_text question_text problem_text problem_statement",
    "messages": "traj trajectory turns chat chat_history history dialogue dialog",
    "score": "final_reward final_score reward_score episode_reward total_score acc accuracy "
    + " ".join(_CORRECTNESS_KEYS),
    "step": "train_step iter",
    "ground_truth": "reference target expected",
}
_LONGEST_PATH = 300
_PATH_OR_ID = re.compile(
    r"\S+\.(?:jsonl?|parquet|csv|tsv|txt|arrow|gz|pt|png|jpe?g|log|ya?ml)|(?:\w+:/|~|\.{0,2})(?:/[\w.-]+){2,}/?"
    r"|(?=\d*[a-f])[0-9a-f]{16,}|[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
)
# Best first. A whole response beats an extracted answer, and a key that is plainly the truth beats `answer`
KEY_NAMES = {name: f"{keys} {_MORE.get(name, '')}".split() for name, keys in COMMON_KEYS.items()}
KEY_NAMES["output"] = [*_MODELS_OUTPUTS, *KEY_NAMES["output"], *_VAGUE_OUTPUTS]
KEY_NAMES["ground_truth"] = [*_CLEAR_TRUTH_KEYS.split(), "parent_answer", *KEY_NAMES["ground_truth"]]


@lru_cache(maxsize=4096)
def normalise_key(key: str) -> str:
    """Spell a key in snake case, so that `Model Output`, `modelOutput` and `model-output` are all model_output."""
    return "_".join(re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key).lower()))


def is_text(value: Any) -> bool:
    return isinstance(value, str) or bool(as_turns(value))


def is_path_or_id(value: Any) -> bool:
    return isinstance(value, str) and len(value) < _LONGEST_PATH and _PATH_OR_ID.fullmatch(value) is not None


def _is_score(spelling: str, value: Any) -> bool:
    if spelling in _CORRECTNESS_KEYS:  # `correct` may as well be the right answer
        return as_number(value) in (0, 1)
    return value is None or as_number(value) is not None or spelling in COMMON_KEYS["score"].split()


_FITS: dict[str, Callable[[str, Any], bool]] = {
    "input": lambda _, value: is_text(value),
    "output": lambda _, value: is_text(value),
    "messages": lambda _, value: has_assistant_turn(value),
    "score": _is_score,
    "step": lambda _, value: as_integer(value) is not None,
}


def find_key(name: str, row: Row, among: Iterable[str] | None = None) -> str | None:
    """Return the key that best spells a field and holds the right kind of value."""
    keys = sorted(row if among is None else among, key=lambda key: key == normalise_key(key))
    spelled = {normalise_key(key): key for key in keys}
    for spelling in KEY_NAMES[name]:
        key = spelled.get(spelling) or (name in ("input", "output") and spelled.get(f"{spelling}s"))
        if key and (name not in _FITS or _FITS[name](spelling, row[key])):
            return key
    return None


def guess_keys(row: Row, own: list[str]) -> dict[str, str]:
    """Guess the key of each field for which the common keys would be wrong, or an empty text if no key holds it.

    `own` has the keys that the row didn't inherit from its parent.
    """
    guessed = {}
    for name in KEY_NAMES:
        common = _common_key(name, row)
        best = (name != "ground_truth" and find_key(name, row, own)) or find_key(name, row)
        if best and best != common and (common not in own or _is_better(name, best, common, row)):
            guessed[name] = best
    if (score := guessed.get("score") or _common_key("score", row)) and score not in own:
        guessed["score"] = ""  # It is that of the question or of the file
    output = _common_key("output", row)
    is_api_reply = output is not None and isinstance(row[output], dict) and not is_text(row[output])
    if find_key("messages", row) and (output is None or is_api_reply):  # Other text is just a part of the conversation
        guessed = {name: key for name, key in guessed.items() if name not in ("input", "output")}
        guessed |= {"output": ""} if is_api_reply else {}
    else:
        guessed.pop("messages", None)
    asks_in_parent = find_key("input", row) and not find_key("input", row, own)
    if asks_in_parent and find_key("ground_truth", row) == "answer" and "answer" in own:
        guessed["ground_truth"] = ""  # Each sample's own answer is the model's
    return guessed


def _common_key(name: str, row: Row) -> str | None:
    return next((key for key in COMMON_KEYS[name].split() if key in row), None)


def _is_better(name: str, key: str, common: str | None, row: Row) -> bool:
    if name != "output":
        return name == "ground_truth"
    is_from_the_data_set = common == "output" and normalise_key(key).startswith(("model_", "llm_", "generat"))
    return is_from_the_data_set or len(str(row[key])) > len(str(row[str(common)]))


def is_clearly_a_rollout(row: Row, own: list[str], is_expected: bool) -> bool:
    """Tell a rollout from a row of a data set, which lacks a score, a step and a key such as `model_output`."""
    output = find_key("output", row, own)
    score, has_input = find_key("score", row, own), find_key("input", row) is not None
    if output is None or find_key("messages", row, own):
        return bool(find_key("messages", row, own) and (score or is_expected))
    spelling, has_step = normalise_key(output), find_key("step", row) is not None
    if as_number(row[output]) is not None and not has_input:
        return False  # A column of metrics
    if {spelling, spelling.removesuffix("s")} & {*_MODELS_OUTPUTS}:
        return bool(has_input or score or has_step or find_key("ground_truth", row))
    if {spelling, spelling.removesuffix("s")} & {*_VAGUE_OUTPUTS}:
        if score is None:
            return has_input and is_expected
        return has_input or has_step or is_expected or "score" not in normalise_key(score)
    return bool(score) or (has_input and (has_step or is_expected))
