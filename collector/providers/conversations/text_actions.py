"""Actions that a model writes as text, turned into tool calls: XML tools, ReAct, JSON, a fenced block.

Nothing on the wire says whether the client will run such text. The instructions that it gave the model and the look of
its next message are the evidence. Every pattern here scans in linear time: replies are untrusted.
"""

import re
from dataclasses import dataclass, field

from analyzer.profiles import PROFILES
from collector.providers.dialects.prompt import ToolUse
from collector.providers.values import Json, arguments, label, obj, object_in, objects, parse, string

_MAX_CHARS = 1 << 18
_MAX_ELEMENTS = 64
_SHELLS = {"bash", "sh", "shell", "zsh", *(fence for it in PROFILES.values() for fence in it.shell_fences)}
_OTHER_CODE = {"": "command", "python": "python", "py": "python", "sql": "sql"}
_ENDINGS = {"finish", "final answer", "final_answer", "attempt_completion", "ask_followup_question", "none", "n/a"}
_BODY_TAGS = {"bash": "command", "execute": "command", "execute_bash": "command", "execute_ipython": "code"}
_MAY_STAY_OPEN = {"function", "tool_call", "code", *_BODY_TAGS}  # the closing tag is often the stop sequence
_NAME_KEY = re.compile(r"(next_)?(action|name|(tool|function)(_name)?)")
_ARGUMENTS_KEY = re.compile(r"(next_)?((action|tool|function)_(input|args|arguments)|arguments|args|parameters|params)")
_CALLS_KEYS = ("tool_calls", "tool_call", "function_call", "function", "action", "command")
_FIELD = re.compile(r"^\[\[ ## (\w{1,64}) ## \]\]", re.MULTILINE)  # DSPy's

_OPENING_TAG = re.compile(r"<([A-Za-z_][\w:-]{0,63})(?:(?:=| name=\")([\w.:-]{1,128})\"?)?(?: [^<>\n]{0,200})?>")
_FENCE = re.compile(r"^[ \t]{0,8}```([\w-]{0,32})[ \t\r]{0,8}$", re.MULTILINE)
_ACTION = re.compile(r"^[ *]{0,4}Action(?: ?\d{1,4})?\*{0,2}:\*{0,2}", re.MULTILINE)
_NAME_AND_INPUT = re.compile(
    r"([^\n]{1,128})\n[\s*]{0,8}Action(?: \d{1,4})? Input(?: \d{1,4})?\*{0,2}:\*{0,2}(.*)", re.DOTALL
)
_BRACKETS = re.compile(r"([A-Za-z_]\w{0,63})\[(.*)\]")
_OBSERVATION = re.compile(r"\n[ *]{0,4}Observation(?: \d{1,4})?:")
_OBSERVED = re.compile(r"\AObservation(?: \d{1,4})?:\s*", re.IGNORECASE)
_CUE = re.compile(r"\n(Thought|Action)(?: \d{1,4})?:\Z")

_JUST_ONE = r"\b(exactly|only) (\w+ )?(one|a single)\b"
_WILL_RUN = re.compile(
    r"\b(will|shall) (then )?(be (run|executed)|(run|execute) (it|them|the|your))\b|\b(is|are|gets?) executed\b"
    r"|\binteract(s|ing)?( \w+){0,3} with an? (\w+ ){0,3}(computer|shell|terminal|database|environment)\b"
    rf"|{_JUST_ONE} (\w+ ){{0,3}}(block|command|action)\b"
    r"|\b(one|single) (\w+ ){0,2}(code block|command) (per|at a)\b"
    r"|\bfor the user to execute\b|\b(receive|get|see) (the|its) (output|result|observation)\b",
    re.IGNORECASE,
)
_ONLY_ONE = re.compile(rf"{_JUST_ONE}|\b(one|single) (\w+ ){{0,2}}(block|command)\b", re.IGNORECASE)
_REJECTION = re.compile(
    r"(?<!exec )\bformat(ting)? ?error\b|\binvalid (response |action )?format\b"
    r"|\b(exactly|only) one (\w+ ){0,2}(action|command|block)"
    r"|\bcould not parse (llm|your|the (reply|response|action))|\bnot (correctly formatted|formatted correctly)\b"
    r"|\bdid not use a tool\b|\binvalid or incomplete response\b|\bcommand parsing failed\b"
    r"|\bno (\w+ ){1,3}(was )?found in your\b",
    re.IGNORECASE,
)
_OUTPUT = re.compile(
    r"\A\W{0,3}(observation|output|result|execution result|stdout|stderr|(exit|return)[ _]?(code|status)|tool_re)"
    r"|\A\[\w+[^\n]{0,300}\] Result:",
    re.IGNORECASE,
)
_CLIENT_LABEL = re.compile(r"\s*(Call id: \S+\n)?(Observation:|Error:\n)")
_PROGRAM_SPEAKS = re.compile(r"\S+:|[\[{(<]|Traceback|(?i:error|fatal)\b[^\n]{0,60}:")
_WORD = re.compile(r"[¿¡]?[^\W\d_]+(?:['’-][^\W\d_]+)?[,.!?]?")
_SPEECH = re.compile(
    r"\A(thanks?|sure|ok(ay)?[,. ]+\w|great|cool|nice|perfect|hm+|yes|no,|now|next|and|also|but|please|what|why|how"
    r"|can|could|that|this|it|still|same|try|make|show|give|explain)\b|\b(i|me|my|we|please)\b(?![/:=-])|\?\s*\Z",
    re.IGNORECASE,
)


@dataclass(slots=True)
class TextActions:
    text: str  # the reply without its actions
    calls: list[ToolUse] = field(default_factory=list)
    certain: bool = True  # False for a code block that may be meant for a person
    last_note: str = ""  # of a reply in JSON: a client that builds its prompt anew quotes this, and not the reply


def find_actions(reply: str, instructions: str) -> TextActions:
    if len(reply) > _MAX_CHARS:
        return TextActions(reply)
    thoughts, end, text = reply.rpartition("</think>")
    readers = (_from_list, _from_fields, _from_xml, _from_react, _from_fences)
    found = next(filter(None, (read(text, instructions) for read in readers)), None)
    if not found or any(call.name.lower() in _ENDINGS for call in found.calls):
        return TextActions(reply)
    found.text = (thoughts + end + found.text).strip()
    return found


def as_result(message: str, *, certain: bool) -> str | None:
    """What an action brought, or None when the message after it is a person's or rejects the reply's format."""
    message = message.strip()
    head = message[:300]
    if _REJECTION.search(head) and "<returncode>" not in head:
        return None
    if not certain and not is_labelled_output(head) and _is_speech(message):
        return None
    return _CUE.sub("", _OBSERVED.sub("", message)).strip()


def is_labelled_output(message: str) -> bool:
    return bool(_OUTPUT.match(message[:400]))


def is_observation(text: str) -> bool:
    """Whether the client has labelled the text as a result. Only that makes one of a text in an unusual place."""
    return bool(_CLIENT_LABEL.match(text))


def _is_speech(message: str) -> bool:
    """Whether a person wrote the message. A program's output has more colons, paths, numbers and columns."""
    head = message[:300]
    if _PROGRAM_SPEAKS.match(head):
        return False
    tokens = head.split()
    words = sum(bool(_WORD.fullmatch(token)) for token in tokens)
    is_prose = words >= 4 and words > 0.6 * len(tokens) and len(tokens) >= 4 * head.count("\n")
    return is_prose or bool(_SPEECH.search(head.partition("\n")[0]))


@dataclass(slots=True)
class _Element:
    tag: str
    name: str  # from <function=NAME> or <invoke name="NAME">
    body: str
    start: int
    end: int


def _elements(text: str) -> list[_Element]:
    """The outermost elements. Their bodies are raw text, as the agents that use them take it."""
    found: list[_Element] = []
    position = 0
    for _ in range(_MAX_ELEMENTS):
        if not (opening := _OPENING_TAG.search(text, position)):
            break
        position = opening.end()
        closing = f"</{opening[1]}>"
        end = text.find(closing, position)
        if end < 0 and opening[1] in _MAY_STAY_OPEN and (opening[2] or text.startswith("\n", position)):
            end = len(text)
        if end >= 0:
            found.append(
                _Element(opening[1], opening[2] or "", text[position:end], opening.start(), end + len(closing))
            )
            position = end + len(closing)
    return found


def _from_xml(text: str, instructions: str) -> TextActions | None:
    acting = [(element, calls) for element in _elements(text) if (calls := _element_calls(element, instructions))]
    if not acting:
        return None
    rest = text[: acting[0][0].start] + text[acting[-1][0].end :]
    return TextActions(rest, [call for _, calls in acting for call in calls])


def _element_calls(element: _Element, instructions: str, *, outermost: bool = True) -> list[ToolUse]:
    tag, children = element.tag, _elements(element.body)
    if tag in ("function_calls", "tool_call") and children and outermost and not element.body.lstrip().startswith("{"):
        return [call for child in children for call in _element_calls(child, instructions, outermost=False)]
    if tag == "tool_call":
        return _json_call(element.body)
    given = {child.name or child.tag: child.body.strip("\n") for child in children}
    if tag in ("function", "invoke") and element.name:
        return [ToolUse("", element.name, given or arguments(element.body))]
    if "_" in tag and children and (tag == "execute_command" or _names_tool(instructions, tag)):
        return [ToolUse("", tag, given)]
    if tag in _BODY_TAGS and (tag.startswith("execute_") or f"<{tag}>" in instructions):
        return [ToolUse("", tag, {_BODY_TAGS[tag]: element.body.strip()})]
    if (
        tag == "code"
        and "<code>" in instructions
        and "Observation" in instructions
        and "final_answer(" not in element.body
    ):
        return [ToolUse("", "python", {"code": element.body.strip()})]
    return []


def _names_tool(instructions: str, tag: str) -> bool:
    """Whether an XML tag calls a tool, and does not just frame an answer.

    It does if it starts with a verb such as `read`, or if instructions that speak of tools show it.
    """
    verb = tag.partition("_")[0] in ("read", "write", "list", "search", "replace", "run", "execute", "apply", "edit")
    return verb or (f"<{tag}>" in instructions and "tool" in instructions.lower())


def _json_call(text: str) -> list[ToolUse]:
    return _calls_in(obj(parse(text[text.find("{") : text.rfind("}") + 1])))


def _calls_in(blob: Json, depth: int = 2) -> list[ToolUse]:
    """An object that names a tool and its arguments, or holds such objects beside the model's notes."""
    name = next((label(value) for key, value in blob.items() if _NAME_KEY.fullmatch(key) and string(value)), "")
    given = next((value for key, value in blob.items() if _ARGUMENTS_KEY.fullmatch(key)), None)
    if name and given is not None:
        return [ToolUse("", name, _named(given))]
    inner = [item for key in _CALLS_KEYS if depth for item in objects(blob.get(key))]
    return [call for item in inner[:_MAX_ELEMENTS] for call in _calls_in(item, depth - 1)][:_MAX_ELEMENTS]


def _named(given: object) -> object:
    parsed = arguments(given)
    return parsed if isinstance(parsed, dict) else {"input": parsed}


def _from_list(text: str, instructions: str) -> TextActions | None:
    """One JSON object: the model's notes, and its actions as a list of {NAME: {ARGUMENTS}}."""
    blob = object_in(text)
    key = "action" if "action" in blob else "actions"
    if not isinstance(blob.get(key), list) or f'"{key}"' not in instructions:
        return None
    chosen = [[pair for pair in obj(item).items() if pair[1] is not None] for item in blob[key][:_MAX_ELEMENTS]]
    if not chosen or not all(len(pairs) == 1 and isinstance(pairs[0][1], dict) for pairs in chosen):
        return None
    notes = [note.strip() for note in blob.values() if isinstance(note, str) and note.strip()]
    calls = [ToolUse("", label(name), given) for ((name, given),) in chosen if name != "done"]
    return TextActions("\n".join(notes), calls, last_note="".join(notes[-1:])) if calls else None


def _from_fields(text: str, instructions: str) -> TextActions | None:
    """Named fields in place of a JSON object. The first holds the model's note."""
    _, *parts = map(str.strip, _FIELD.split(text, _MAX_ELEMENTS))
    calls = _calls_in({name: object_in(value) or value for name, value in zip(parts[::2], parts[1::2], strict=True)})
    return TextActions(parts[1], calls, last_note=parts[1]) if calls else None


def _from_react(text: str, instructions: str) -> TextActions | None:
    action = _ACTION.search(text)
    if not action:
        # The prompt may have ended with "Action:", or have asked for nothing but JSON.
        bare = text.strip()
        if (short := _BRACKETS.fullmatch(bare)) and f"{short[1]}[" in instructions:
            return TextActions("", [ToolUse("", short[1], {"input": short[2]})])
        calls = _json_call(bare) if bare.startswith(("{", "```json")) else []
        return TextActions("", calls) if calls and calls[0].name in instructions else None
    # Without a stop sequence the model goes on to invent the observation.
    thought, rest = text[: action.start()], _OBSERVATION.split(text[action.end() :], maxsplit=1)[0].strip()
    if long := _NAME_AND_INPUT.match(rest):
        return TextActions(thought, [ToolUse("", long[1].strip(" \r`*"), _named(long[2].strip()))])
    if short := _BRACKETS.fullmatch(rest.partition("\n")[0].strip()):
        return TextActions(thought, [ToolUse("", short[1], {"input": short[2]})])
    calls = _json_call(rest) if rest.startswith(("{", "```")) else []
    return TextActions(thought, calls) if calls else None


def _blocks(text: str) -> list[_Element]:
    found, opening = [], None
    for fence in _FENCE.finditer(text):
        if opening is None:
            opening = fence
        elif not fence[1]:
            body = text[opening.end() : fence.start()].strip()
            found.append(_Element(opening[1].lower(), "", body, opening.start(), fence.end()))
            opening = None
    return found


def _from_fences(text: str, instructions: str) -> TextActions | None:
    blocks = [block for block in _blocks(text) if block.body]
    if not blocks:
        return None
    instructions = instructions.replace("*", "").replace("_", "")  # a rule is often emphasised
    will_run = bool(_WILL_RUN.search(instructions))
    actions = [block for block in blocks if block.tag in _SHELLS]
    if not actions and will_run and "```bash" not in instructions:
        actions = [block for block in blocks if block.tag in _OTHER_CODE and f"```{block.tag}" in instructions]
    if not actions or (len(actions) > 1 and (not will_run or _ONLY_ONE.search(instructions))):
        return None
    after = text[actions[-1].end :]
    if after.strip() and not will_run:
        return None  # an agent's reply ends with its action; an explanation follows code that is shown
    calls = [_block_call(block) for block in actions[:_MAX_ELEMENTS]]
    return TextActions(text[: actions[0].start] + after, calls, certain=will_run)


def _block_call(block: _Element) -> ToolUse:
    name = _OTHER_CODE.get(block.tag, "bash")
    return ToolUse("", name, {"code" if name == "python" else "command": block.body})
