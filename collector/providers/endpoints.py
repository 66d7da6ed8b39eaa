"""What a host name or a path says about a request.

These are hints, for traffic whose body cannot be read and for naming the provider. A body's shape outranks them.
"""

import re

_PROVIDERS = {
    "openai": r"api\.openai\.com|chatgpt\.com",
    "anthropic": r"api\.anthropic\.com",
    "google": r"(generativelanguage|cloudcode-pa|([\w-]+-)?aiplatform)\.googleapis\.com",
    "bedrock": r"bedrock-runtime(-fips)?\.[\w-]+\.amazonaws\.com|bedrock-mantle\.[\w-]+\.api\.aws",
    "azure": r"[\w-]+\.(openai|services\.ai|cognitiveservices)\.azure\.com",
    "cerebras": r"api\.cerebras\.ai",
    "cohere": r"api\.cohere\.(ai|com)",
    "deepseek": r"api\.deepseek\.com",
    "fireworks": r"api\.fireworks\.ai",
    "github-copilot": r"api\.(\w+\.)?githubcopilot\.com",
    "groq": r"api\.groq\.com",
    "huggingface": r"router\.huggingface\.co",
    "mistral": r"(api|codestral)\.mistral\.ai",
    "moonshot": r"api\.moonshot\.(ai|cn)",
    "ollama-cloud": r"ollama\.com",
    "openrouter": r"openrouter\.ai",
    "perplexity": r"api\.perplexity\.ai",
    "together": r"api\.together\.(xyz|ai)",
    "vercel": r"ai-gateway\.vercel\.sh",
    "xai": r"api\.x\.ai",
    "zai": r"api\.z\.ai",
}
_HOSTS = {name: re.compile(rf"({pattern})\.?(:\d+)?", re.IGNORECASE) for name, pattern in _PROVIDERS.items()}
_IMAGE_PATH = re.compile(r"/images/(generations|edits)/?$")
_MODEL_PATH = re.compile(
    r"(/completions|/v1/messages|/(v1|openai|codex)/responses(/compact)?|^/responses|/api/(chat|generate)"
    r"|/v2/chat|/ai/(language|image)-model|/v1(alpha|beta)\d?(/projects/[^/]+/locations/[^/]+)?/interactions"
    r"|:(streamG|g)enerateContent|:(streamR|r)awPredict"
    r"|^/model/.+/(converse|converse-stream|invoke|invoke-with-response-stream))/?$"
)
# Bodies sent here can look just like a model call's.
_SIDE_PATH = re.compile(
    r"(count[_-]?tokens(:rawPredict)?|computeTokens|/input_tokens|/token_counter|/(de)?tokenize|/apply-template"
    r"|/embed(dings?)?|embedContents?|/moderations|/decisions|/rerank|/models|/api/(tags|show|ps|version)"
    r"|/cachedContents|/batches|/threads(/runs)?|/videos|/audio/\w+|^/model/[^/]*(embed|rerank|image)[^/]*/invoke)/?$",
    re.IGNORECASE,
)
# Conversations that no dialect reads: OpenAI's Realtime and Live, Gemini's Live, and Google's and xAI's gRPC.
_UNREAD_PATH = re.compile(r"/v1/(realtime|live/sessions)$|Service[./]\w*GenerateContent|/xai_api\.Chat/\w+Completion")
_FETCH_PATH = re.compile(r"/(?:responses|interactions)/([^/]+?)(?:[/:]cancel)?$")
_LOCAL_PORTS = {"11434": "ollama", "1234": "lmstudio"}
_HOSTED_ONLY = re.compile(r"claude|gemini|grok|\bgpt-\d|\bo\d\b", re.IGNORECASE)
_LONGEST = 2048


def provider_at(host: str) -> str:
    """The provider that runs `host`, or the empty string."""
    return next((name for name, pattern in _HOSTS.items() if pattern.fullmatch(host[:_LONGEST])), "")


def local_server_at(host: str, model: str) -> str:
    """Ollama or LM Studio, by its usual port. A model whose weights are not public means that a gateway is there."""
    return "" if _HOSTED_ONLY.search(model) else _LOCAL_PORTS.get(host.rpartition(":")[2], "")


def fetched_id(path: str) -> str:
    """The background response that a request to this path fetches or cancels, or the empty string."""
    match = _FETCH_PATH.search(_bare(path))
    return match[1] if match else ""


def is_model_host(host: str) -> bool:
    return bool(provider_at(host))


def is_model_path(path: str) -> bool:
    return is_image_path(path) or (bool(_MODEL_PATH.search(_bare(path))) and not is_side_path(path))


def is_image_path(path: str) -> bool:
    return bool(_IMAGE_PATH.search(_bare(path)))


def is_unread_path(path: str) -> bool:
    return bool(_UNREAD_PATH.search(_bare(path)))


def is_side_path(path: str) -> bool:
    """A model server's other services: token counting, embeddings, lists of models."""
    return bool(_SIDE_PATH.search(_bare(path)))


def _bare(path: str) -> str:
    return path[:_LONGEST].partition("?")[0].replace("%3A", ":")
