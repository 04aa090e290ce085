"""Find the parts of an output in the templates that don't use Qwen's tags: gpt-oss, Llama 3, DeepSeek, GLM, Search-R1.

Each template is a list of marks, and each mark says what the text up to the next mark is.
"""

import re
from collections.abc import Iterator

from rq.conversation.parts import CALL, FOREIGN, MESSAGE, REASONING, RESULT, ROLE_LINE, TEXT, TURN, Known

_KINDS = {"text": TEXT, "reasoning": REASONING, "call": CALL, "result": RESULT, "results": FOREIGN, "message": MESSAGE}
_BY_THE_MODEL = (TEXT, REASONING, CALL)


def _marks(**patterns: str) -> re.Pattern[bytes]:
    """Join the patterns of a template's marks. Where two match at one place, the first counts."""
    return re.compile("|".join(f"(?P<{kind}>{pattern})" for kind, pattern in patterns.items()).encode())


_START = r"(?:<\|(?:end|call|return)\|>)?<\|start\|>"
_ASSISTANT = rf"(?:{_START}assistant|\A)"
_GPT_OSS = _marks(
    call=rf"{_ASSISTANT}(?:<\|channel\|>\w+)? (?=to=)",
    reasoning=rf"{_ASSISTANT}<\|channel\|>analysis<\|message\|>",
    text=rf"{_ASSISTANT}(?:<\|channel\|>[^<]*(?:<\|constrain\|>\w*)?)?<\|message\|>|<\|(?:end|call|return)\|>\s*\Z",
    message=rf"{_START}(?:user|system|developer)<\|message\|>",
    result=rf"{_START}[\w.-]+(?: to=assistant)?(?:<\|channel\|>[^<]*)?<\|message\|>",
)
_GPT_OSS_STRIPPED = _marks(
    call=r"(?:assistant|\A)(?:commentary|analysis)? (?=to=)",
    reasoning=r"(?:assistant|\A)analysis",
    text=r"(?:assistant|\A)(?:final|commentary)",
    result=r"(?:functions\.[\w-]{1,64}|browser\.\w{1,16}|python) to=assistant(?:commentary|analysis)?",
)

_LLAMAS_CALL = r'\{"(?:type": ?"function", ?")?name": ?"[^"\n]{1,200}", ?"parameters":'
_HEADER = r"(?:<\|eo[mt]_id\|>)?<\|start_header_id\|>%s<\|end_header_id\|>\n*"
_LLAMA = _marks(
    call=rf"(?:{_HEADER % 'assistant'}|\A)(?:<\|python_tag\|>|(?={_LLAMAS_CALL}))",
    text=rf"{_HEADER % 'assistant'}|<\|eo[mt]_id\|>\s*\Z",
    result=_HEADER % "(?:ipython|tool)",
    message=_HEADER % "(?:user|system)",
)
_LLAMA_STRIPPED = _marks(  # Without the tokens, a role's name is joined to the text before it
    call=rf"(?:(?<=\S)assistant\n\n|\A)(?={_LLAMAS_CALL})",
    text=r"(?<=\S)assistant\n\n",
    result=r"(?<=\S)ipython\n\n",
    message=r"(?<=\S)user\n\n",
)

_SENTENCE_END = "(?:<｜end▁of▁sentence｜>)?"
_DEEPSEEK = _marks(
    call=r"(?:<｜tool▁calls▁begin｜>|<｜tool▁call▁end｜>\n?)?<｜tool▁call▁begin｜>|(?=<｜DSML｜ ?invoke )",
    result=rf"(?:{_SENTENCE_END}<｜tool▁outputs▁begin｜>|<｜tool▁output▁end｜>\n?|{_SENTENCE_END})<｜tool▁output▁begin｜>"
    rf"|(?:{_SENTENCE_END}<｜User｜>|</tool_result>\s{{0,4}})<tool_result>",
    message=rf"{_SENTENCE_END}<｜User｜>",
    text=r"<｜tool▁(?:call|output)▁end｜>(?:<｜tool▁(?:calls|outputs)▁end｜>)?(?:<｜Assistant｜>)?"
    r"|(?:</tool_result>)?<｜Assistant｜>|</?｜DSML｜ ?\w*calls>",
)
_GLM = _marks(results=r"<\|observation\|>\n?", message=r"<\|user\|>\n?", text=r"<\|assistant\|>\n?")
_SEARCH_R1 = _marks(
    result=r"(?<=</search>)\s*<information>",
    message=r"\n(?=My previous action is invalid\.)",
    call=r"(?<!between )(?=<search>[^<]*</search>)",
    text=r"(?<=</search>)(?!\. If I want)|</information>\n*|(?<=</answer>\. Let me try again\.)\n",
)

_BY_TOKEN = {
    "gpt_oss": (_GPT_OSS, r"\|channel\|>"),
    "llama": (_LLAMA, r"\|(?:start_header_id|python_tag|eom_id)\|>"),
    "deepseek": (_DEEPSEEK, r"｜(?:tool▁|DSML｜|User｜)"),
    "glm": (_GLM, r"\|assistant\|>"),
    "search_r1": (_SEARCH_R1, r"/search>\s*(?:<information>|\Z)"),
}
_TOKEN = re.compile(b"<(?:%b)" % _marks(**{name: token for name, (_, token) in _BY_TOKEN.items()}).pattern)
_OPENS_AS_GPT_OSS = re.compile(rb"(?:commentary|analysis)? to=functions\.|analysis(?:[A-Z]|(?s:.*)assistantfinal)")
_OPENS_WITH_LLAMAS_CALL = re.compile(_LLAMAS_CALL.encode())
_LLAMAS_TURN = re.compile(rb"assistant\n\n(?<=\Sassistant\n\n)")


def known_from_template(output: bytes, prompt: str) -> list[Known] | None:
    """Return what the marks of a template say of an output, or None if it is in none of these templates."""
    marks = _marks_used_by(output, prompt)
    return None if marks is None else list(_spans(output, marks))


def _marks_used_by(output: bytes, prompt: str) -> re.Pattern[bytes] | None:
    if b"<" in output and (token := _TOKEN.search(output)):  # A single byte is far quicker to look for
        return _BY_TOKEN[str(token.lastgroup)][0]
    if _OPENS_AS_GPT_OSS.match(output):
        return _GPT_OSS_STRIPPED
    if _OPENS_WITH_LLAMAS_CALL.match(output):
        return _LLAMA if b"<|eot_id|>" in output else _LLAMA_STRIPPED
    return _LLAMA_STRIPPED if prompt.endswith("assistant\n\n") and _LLAMAS_TURN.search(output) else None


def _spans(output: bytes, marks: re.Pattern[bytes]) -> Iterator[Known]:
    kind, at = TEXT, 0
    for mark in marks.finditer(output):
        if kind != TEXT:
            yield Known(kind, at, mark.start())
        following = _KINDS[str(mark.lastgroup)]
        is_within_a_turn = kind in _BY_THE_MODEL and following in _BY_THE_MODEL
        if mark[0]:
            yield Known(TURN if is_within_a_turn else ROLE_LINE, *mark.span())
        kind, at = following, mark.end()
    if kind != TEXT:
        yield Known(kind, at, len(output))
