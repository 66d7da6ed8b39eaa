"""An agent on boto3 and Bedrock Converse. Modes: stream."""

import json
import os

import boto3
from common import ABOUT, SCHEMA, STREAM, TASK, TURNS, bash

# With keys given, boto3 looks for none: it would end by asking a cloud's metadata address.
client = boto3.client(
    "bedrock-runtime",
    region_name="us-east-1",
    endpoint_url=os.environ["MODEL_URL"],
    aws_access_key_id="made-up",
    aws_secret_access_key="made-up",
)
messages = [{"role": "user", "content": [{"text": TASK}]}]
request = {
    "modelId": "anthropic.claude-sonnet-4-5-20250929-v1:0",
    "messages": messages,
    "toolConfig": {"tools": [{"toolSpec": {"name": "bash", "description": ABOUT, "inputSchema": {"json": SCHEMA}}}]},
}


def streamed_content():
    text, uses = "", []
    for event in client.converse_stream(**request)["stream"]:
        if "contentBlockStart" in event:
            uses.append(event["contentBlockStart"]["start"]["toolUse"] | {"input": ""})
        delta = event.get("contentBlockDelta", {}).get("delta", {})
        text += delta.get("text", "")
        if "toolUse" in delta:
            uses[-1]["input"] += delta["toolUse"]["input"]
    blocks = [{"toolUse": use | {"input": json.loads(use["input"])}} for use in uses]
    return [{"text": text}, *blocks] if text else blocks


for _ in TURNS:
    content = streamed_content() if STREAM else client.converse(**request)["output"]["message"]["content"]
    results = [
        {"toolResult": {"toolUseId": use["toolUseId"], "content": [{"text": bash(**use["input"])}]}}
        for block in content
        if (use := block.get("toolUse"))
    ]
    if not results:
        break
    messages += [{"role": "assistant", "content": content}, {"role": "user", "content": results}]
