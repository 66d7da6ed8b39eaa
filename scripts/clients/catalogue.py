"""The clients, one entry each. `entries.py` lists the fields; a Python SDK also needs a program in tests/clients."""

from typing import Any

from scripts.clients.entries import Client, Install, Service
from tests.support.modelserver import API_KEY


def pip(name: str, requirements: str) -> Install:
    return Install(name, f'"$PYTHON" -m venv . && bin/pip install --quiet {requirements}')


def conda(name: str, package: str) -> Install:
    return Install(name, f'micromamba create -qy -p "$PWD/env" -c conda-forge {package}', needs=("micromamba",))


SDKS = pip("sdks", "'openai[realtime]' anthropic google-genai boto3 'httpx[http2]' aiohttp ollama proxy.py")
LANGGRAPH = pip("langgraph", "langgraph langchain-openai")
LITELLM = pip("litellm", "'litellm[proxy]'")
NODE = Install("node", "true", needs=("node",))
AI_SDK = Install("ai-sdk", "npm install --silent --ignore-scripts --prefix . ai zod", needs=("node", "npm"))
GO = conda("go", "go-nocgo")
LLAMA = conda("llama", "llama.cpp")
SMOLLM = Install(
    "smollm",
    pip("", "gguf huggingface-hub safetensors").command
    + ' && bin/python "$SCRIPTS/to_gguf.py" HuggingFaceTB/SmolLM2-135M-Instruct model.gguf',
)


def python(install: Install) -> str:
    return f'"$CACHE/{install.name}/bin/python"'


def version(install: Install, package: str) -> str:
    return f"{python(install)} -c 'import importlib.metadata as m; print(m.version(\"{package}\"))'"


def agent(install: Install, program: str, mode: str = "") -> str:
    return f'{python(install)} "$PROGRAMS/{program}_agent.py" {mode} $MODE "$TASK"'


def library(package: str, title: str, install: Install, program: str, modes: tuple[str, ...], **more: Any) -> Client:
    name, mode = more.pop("name", package), more.pop("mode", "")
    return Client(name, title, (install,), version(install, package), agent(install, program, mode), modes, **more)


TWO_WAYS = ("", "stream")
FOUR_WAYS = (*TWO_WAYS, "async", "async stream")
LITELLM_OFFLINE = {"LITELLM_LOCAL_MODEL_COST_MAP": "True", "LITELLM_LOCAL_ANTHROPIC_BETA_HEADERS": "True"}
LOCAL_PORT = 4000
LOCAL = f"http://127.0.0.1:{LOCAL_PORT}"

CLIENTS = [
    library("openai", "openai, Chat Completions", SDKS, "openai", FOUR_WAYS),
    library("openai", "openai, Responses", SDKS, "openai", FOUR_WAYS, name="openai-responses", mode="responses"),
    library("openai", "openai, Responses on a WebSocket", SDKS, "openai", ("websocket",), name="openai-websocket"),
    library("anthropic", "anthropic", SDKS, "anthropic", FOUR_WAYS),
    library("anthropic", "anthropic, tool runner", SDKS, "anthropic", FOUR_WAYS, name="tool-runner", mode="runner"),
    library("google-genai", "google-genai", SDKS, "genai", FOUR_WAYS),
    library("boto3", "boto3, Bedrock Converse", SDKS, "boto3", TWO_WAYS, env={"AWS_EC2_METADATA_DISABLED": "true"}),
    library("ollama", "ollama", SDKS, "ollama", FOUR_WAYS),
    library("httpx", "httpx", SDKS, "http", FOUR_WAYS, mode="httpx"),
    library("aiohttp", "aiohttp", SDKS, "http", (*TWO_WAYS, "gzip"), mode="aiohttp"),
    library("litellm", "LiteLLM", LITELLM, "litellm", (*FOUR_WAYS, "anthropic stream"), env=LITELLM_OFFLINE),
    library("langgraph", "LangGraph", LANGGRAPH, "langgraph", FOUR_WAYS),
    Client(
        "curl",
        "curl",
        installs=(),
        version="curl --version | awk 'NR == 1 { print $2 }'",
        command='"$PYTHON" "$PROGRAMS/http_agent.py" curl $MODE "$TASK"',
        modes=(*TWO_WAYS, "http1.1", "http1.1 stream"),
    ),
    Client(
        "node",
        "Node's fetch",
        installs=(NODE,),
        version="node -p process.versions.node",
        command='node "$PROGRAMS/fetch_agent.mjs" $MODE "$TASK"',
        modes=TWO_WAYS,
    ),
    Client(
        "ai-sdk",
        "The AI SDK, through Vercel's gateway",
        installs=(AI_SDK,),
        version="""node -p "require('$CACHE/ai-sdk/node_modules/ai/package.json').version" """,
        command='node "$PROGRAMS/ai_sdk_agent.mjs" "$CACHE/ai-sdk" $MODE "$TASK"',
        modes=TWO_WAYS,
    ),
    Client(
        "go",
        "Go's net/http, stripped",
        installs=(GO,),
        version='"$CACHE/go/env/bin/go" env GOVERSION',
        prepare='CGO_ENABLED=0 GOCACHE="$CACHE/go/built" "$CACHE/go/env/bin/go" build -ldflags "-s -w" '
        '-o go_agent "$PROGRAMS/go_agent.go"',
        command='./go_agent $MODE "$TASK"',
        modes=("", "http1.1"),
    ),
    Client(
        "connect-proxy",
        "openai through a CONNECT proxy (proxy.py)",
        installs=(SDKS,),
        version=version(SDKS, "proxy.py"),
        service=Service(f"{python(SDKS)} -m proxy --port {LOCAL_PORT} --num-workers 1 --num-acceptors 1", LOCAL_PORT),
        command=f"HTTPS_PROXY={LOCAL} {agent(SDKS, 'openai')}",
        modes=(*TWO_WAYS, "http2"),
    ),
    Client(
        "gateway",
        "openai behind a LiteLLM gateway",
        installs=(SDKS, LITELLM),
        version=version(LITELLM, "litellm"),
        env=LITELLM_OFFLINE | {"LITELLM_MASTER_KEY": API_KEY},
        prepare="echo 'model_list: [{model_name: gpt-4o, litellm_params: {model: openai/gpt-4o}}]' >gateway.yaml",
        service=Service(
            f'"$CACHE/litellm/bin/litellm" --config gateway.yaml --host 127.0.0.1 --port {LOCAL_PORT}', LOCAL_PORT
        ),
        command=f"OPENAI_BASE_URL={LOCAL}/v1 {agent(SDKS, 'openai')}",
        modes=(*TWO_WAYS, "responses stream"),
    ),
    Client(
        "llama.cpp",
        "openai to a real llama.cpp server, SmolLM2-135M",
        installs=(SDKS, LLAMA, SMOLLM),
        version='cd "$CACHE/llama/env/conda-meta" && echo llama.cpp-* | cut -d- -f2',
        service=Service(
            f'"$CACHE/llama/env/bin/llama-server" --model "$CACHE/smollm/model.gguf" --port {LOCAL_PORT} '
            '--alias smollm2 --chat-template-file "$SCRIPTS/tools.jinja" --ctx-size 2048 --parallel 1 --threads 1',
            LOCAL_PORT,
        ),
        command=f"OPENAI_BASE_URL={LOCAL}/v1 {agent(SDKS, 'llama')}",
        modes=TWO_WAYS,
        script=None,
    ),
]
BY_NAME = {client.name: client for client in CLIENTS}
