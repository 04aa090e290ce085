"""mini-swe-agent: a file for each episode, in a folder named after its task."""

import re
from collections.abc import Iterator

from rq.core.report import Row
from rq.core.values import dig
from rq.formats.layout import Layout, are_lists

_COMMAND = re.compile(r"```(?:bash|mswea_bash_command)[ \t]*\n(.*?)\n```", re.DOTALL)
_CLOSING = "\n```"
_TIMED_OUT = "The last command <command>"


def with_calls(messages: list[Row]) -> Iterator[Row]:
    """Turn the commands in the model's text into tool calls, and the user's messages that answer them into results."""
    has_acted = False
    for message in messages:
        role, text = message.get("role"), message.get("content")
        if has_acted and role == "user":
            message = message | {"role": "tool", "is_error": str(text).startswith(_TIMED_OUT)}
        is_plain_reply = role == "assistant" and isinstance(text, str) and not message.get("tool_calls")
        commands = _commands_in(str(text)) if is_plain_reply else []
        has_acted = len(commands) == 1  # Of several commands the agent runs none
        if has_acted:
            call = {"name": "bash", "arguments": {"command": commands[0]}}
            message = message | {"content": _COMMAND.sub("", str(text), count=1).strip(), "tool_calls": [call]}
        if role != "exit":  # The agent's own note of how the episode ended
            yield message


def _commands_in(text: str) -> list[str]:
    # Each block that is never closed would be searched to the end
    return _COMMAND.findall(text, 0, text.rfind(_CLOSING) + len(_CLOSING))


MINI_SWE_AGENT = Layout(
    "mini-swe-agent",
    lambda row, _: str(dig(row, "trajectory_format")).startswith("mini-swe-agent") and are_lists(row, "messages"),
    {"messages": "chat", "stop_reason": "info.exit_status", "task": "instance_id"},
    rows=lambda episode, _: [episode | {"chat": list(with_calls(episode["messages"]))}],
    needs_output=False,
    run_keys="info.config.model.model_name",
    files_are_numbered=False,
    is_rollout_folder=lambda folder, stem: folder == stem.removesuffix(".traj"),
    split="val",
)
