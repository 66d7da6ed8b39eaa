"""A request's bytes, read as a prompt in whichever dialect fits its shape."""

import re
from dataclasses import dataclass
from urllib.parse import unquote

from collector.protocols.messages import HttpRequest
from collector.providers.conversations.sessions import Session, session_of
from collector.providers.dialects import DIALECTS, Dialect
from collector.providers.dialects.prompt import ChatTurn, Prompt
from collector.providers.endpoints import is_model_path, is_side_path, local_server_at, provider_at
from collector.providers.values import Json, label, obj, parse

_BEDROCK_PATH = re.compile(r"/model/(.+)/(?:converse|invoke)[\w-]*$")
_GOOGLE_PATH = re.compile(r"/models/([^/:]+):\w+$")
_KEY_HEADERS = (
    "authorization",
    "proxy-authorization",
    "x-api-key",
    "api-key",
    "x-goog-api-key",
    "x-amz-security-token",
)
_MODEL_FIELD = re.compile(rb'"model"\s{0,8}:')
_USER_TURN = re.compile(rb'"role"\s{0,8}:\s{0,8}"(?:user|USER)"')
_REPLY_FIELDS = ("output", "outputs", "response", "completion", "choices", "usage", "type")
_HISTORY_FIELD = re.compile(rb'"(?:messages|contents|input)"\s{0,8}:\s{0,64}\[')


@dataclass(slots=True)
class ModelRequest:
    dialect: Dialect
    prompt: Prompt
    session: Session
    provider: str  # empty when neither host nor path names one
    tier: dict[str, str]  # as asked for
    background: bool


def read_request(request: HttpRequest) -> ModelRequest | None:
    return _read_body(request, obj(parse(request.body))) if _may_be_model_call(request) else None


def _may_be_model_call(request: HttpRequest) -> bool:
    return request.method in ("POST", "WS", "") and not is_side_path(request.path)


def read_steering(request: HttpRequest) -> ModelRequest | None:
    """A WebSocket's `response.steer` adds input to a running response. It is read as the request that it becomes."""
    body = obj(parse(request.body))
    return _read_body(request, body | {"type": "response.create"}) if body.get("type") == "response.steer" else None


def _read_body(request: HttpRequest, body: Json) -> ModelRequest | None:
    path = unquote(request.path[:2048])
    for dialect in DIALECTS:
        if prompt := dialect.read_request(path, body):
            named = _BEDROCK_PATH.search(path) or _GOOGLE_PATH.search(path)
            in_header = request.headers.get("ai-language-model-id") or request.headers.get("ai-model-id")
            prompt.model = prompt.model or label(named[1] if named else in_header)
            provider = _provider(request.host, path) or local_server_at(request.host, prompt.model)
            asked = {"service_tier": body.get("service_tier") or body.get("serviceTier"), "speed": body.get("speed")}
            tier = {key: label(value).lower() for key, value in asked.items() if label(value)}
            session = session_of(request.headers, body)
            return ModelRequest(dialect, prompt, session, provider, tier, body.get("background") is True)
    return None


def _provider(host: str, path: str) -> str:
    if known := provider_at(host):
        return known
    if _BEDROCK_PATH.search(path):
        return "bedrock"
    return "azure" if path.startswith("/openai/deployments/") else ""


def looks_like_model_call(request: HttpRequest) -> bool:
    """Whether a request that no dialect could read seems to be for a model all the same."""
    if not _may_be_model_call(request):
        return False
    if request.method == "POST" and is_model_path(request.path):
        return True
    fields = _MODEL_FIELD.search(request.body) and _HISTORY_FIELD.search(request.body)
    return bool(fields) and request.body.lstrip().startswith(b"{") and parse(request.body) is None


def is_in_unknown_dialect(request: HttpRequest) -> bool:
    """Whether a request that no dialect could read names a model and holds a user's turn. A log holds the reply too."""
    if not (_may_be_model_call(request) and _MODEL_FIELD.search(request.body) and _USER_TURN.search(request.body)):
        return False
    body = obj(parse(request.body))
    return bool(label(body.get("model"))) and body.keys().isdisjoint(_REPLY_FIELDS)


def credentials(headers: dict[str, str]) -> list[str]:
    """The keys alone, without a scheme such as Bearer. AWS's signature is none: it is good for one request."""
    keys = [words[-1] for name in _KEY_HEADERS if (words := headers.get(name, "").split())]
    return [key for key in keys if "Signature=" not in key]


def fingerprint(newest: ChatTurn) -> str:
    """Hashes the newest turn without white space, because gateways split and join its blocks."""
    text = "".join([*(result.content for result in newest.results), *newest.texts])
    return hex(hash(text.encode().translate(None, b" \t\r\n")))
