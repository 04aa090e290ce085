"""Synthetic agent episodes, in the spelling of each API and as flattened text."""

import json
import uuid
from typing import NamedTuple


class Call(NamedTuple):
    name: str
    arguments: dict
    result: str = "ok"


class Said(NamedTuple):
    """A turn of the model's. A user replies if it has no calls, unless it is the last."""

    text: str = ""
    calls: tuple = ()
    thought: str = ""


REPLY = "go on"


def _with_replies(turns, spell, reply):
    messages = []
    for number, turn in enumerate(turns):
        messages += spell(turn, [f"c{number}_{at}" for at in range(len(turn.calls))])
        messages += [reply] if not turn.calls and number + 1 < len(turns) else []
    return messages


def _as_chat(spell, turns):
    return [{"role": "user", "content": "q"}, *_with_replies(turns, spell, {"role": "user", "content": REPLY})]


def openai(turns):
    def spell(turn, ids):
        calls = [
            {"id": id, "type": "function", "function": {"name": call.name, "arguments": json.dumps(call.arguments)}}
            for id, call in zip(ids, turn.calls, strict=True)
        ]
        yield {"role": "assistant", "content": turn.text, "reasoning_content": turn.thought, "tool_calls": calls}
        for id, call in zip(ids, turn.calls, strict=True):
            yield {"role": "tool", "tool_call_id": id, "content": call.result}

    return _as_chat(spell, turns)


def responses(turns):
    def spell(turn, ids):
        if turn.thought:
            yield {"type": "reasoning", "summary": [{"type": "summary_text", "text": turn.thought}]}
        if turn.text:
            yield {"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": turn.text}]}
        for id, call in zip(ids, turn.calls, strict=True):
            yield {"type": "function_call", "call_id": id, "name": call.name, "arguments": json.dumps(call.arguments)}
        for id, call in zip(ids, turn.calls, strict=True):
            yield {"type": "function_call_output", "call_id": id, "output": call.result}

    return _as_chat(spell, turns)


def anthropic(turns):
    def spell(turn, ids):
        pairs = list(zip(ids, turn.calls, strict=True))
        blocks = [{"type": "thinking", "thinking": turn.thought}] if turn.thought else []
        blocks += [{"type": "text", "text": turn.text}] if turn.text else []
        blocks += [{"type": "tool_use", "id": id, "name": call.name, "input": call.arguments} for id, call in pairs]
        yield {"role": "assistant", "content": blocks}
        results = [{"type": "tool_result", "tool_use_id": id, "content": call.result} for id, call in pairs]
        yield from [{"role": "user", "content": results}] if results else []

    return _as_chat(spell, turns)


def inspect(turns):
    def spell(turn, ids):
        pairs = list(zip(ids, turn.calls, strict=True))
        blocks = [{"type": "reasoning", "reasoning": turn.thought}, {"type": "text", "text": turn.text}]
        calls = [{"id": id, "function": call.name, "arguments": call.arguments} for id, call in pairs]
        yield {"role": "assistant", "content": blocks, "tool_calls": calls, "source": "generate"}
        yield from ({"role": "tool", "tool_call_id": id, "content": call.result} for id, call in pairs)

    return _as_chat(spell, turns)


def flattened(turns):
    """As verl decodes Qwen's template."""

    def spell(turn, _):
        written = [json.dumps({"name": call.name, "arguments": call.arguments}) for call in turn.calls]
        pieces = [turn.thought and f"<think>\n{turn.thought}\n</think>", turn.text]
        yield "\n".join(filter(None, [*pieces, *(f"<tool_call>\n{call}\n</tool_call>" for call in written)]))
        results = "".join(f"\n<tool_response>\n{call.result}\n</tool_response>" for call in turn.calls)
        yield results and f"\nuser{results}\nassistant\n"

    return "".join(_with_replies(turns, spell, f"\nuser\n{REPLY}\nassistant\n"))


APIS = (openai, responses, anthropic, inspect)


def episode_rows(samples, turns, task=0, step=1):
    """As verl writes episodes turn by turn: each input has all that came before. Odd samples are right."""
    rows = []
    for sample in range(samples):
        history = f"user\ntask {task}\nassistant\n"
        for turn in range(turns):
            call = '\n<tool_call>\n{"name": "bash", "arguments": {}}\n</tool_call>' * (turn + 1 < turns)
            output = f"move {sample}.{turn}{call}"
            uid = f"{uuid.UUID(int=step * 10**6 + task)}_{sample}_{turn}"
            rows.append({"uid": uid, "input": history, "output": output, "score": sample % 2, "step": step})
            history += f"{output}\nuser\n<tool_response>\nseen {turn}\n</tool_response>\nassistant\n"
    return rows
