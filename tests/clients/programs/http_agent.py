"""An agent with no SDK. Modes: stream, and the HTTP client: httpx (with async), aiohttp or curl (with http1.1)."""

import json
import os
import subprocess

from common import ASYNC, MODES, STREAM, chat_loop, settled, wait

URL = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
HEADERS = {"authorization": f"Bearer {os.environ['OPENAI_API_KEY']}", "content-type": "application/json"}


def run(post):
    def ask(request):
        text = post(json.dumps(request))
        if not STREAM:
            return json.loads(text)
        return [json.loads(line.removeprefix("data: ")) for line in text.splitlines() if line.startswith("data: {")]

    chat_loop(ask)


def with_httpx():
    import httpx

    client = (httpx.AsyncClient if ASYNC else httpx.Client)(http2=True, headers=HEADERS)
    run(lambda body: settled(client.post(URL, content=body)).text)


def with_aiohttp():
    import aiohttp

    async def open_session():
        return aiohttp.ClientSession(headers=HEADERS)

    async def post(body):
        async with session.post(URL, data=body, compress="gzip" if "gzip" in MODES else False) as response:
            return await response.text()

    session = wait(open_session())
    run(lambda body: wait(post(body)))
    wait(session.close())


def with_curl():
    command = ["curl", "-sSf", "--compressed", "--http1.1" if "http1.1" in MODES else "--http2", "--data-binary", "@-"]
    command += [word for name, value in HEADERS.items() for word in ("-H", f"{name}: {value}")]
    run(lambda body: subprocess.check_output([*command, URL], input=body, text=True))


{"httpx": with_httpx, "aiohttp": with_aiohttp, "curl": with_curl}[MODES[0]]()
