"""OpenAI's Images API, which other sellers speak too. An edit's pictures come as a form, or as JSON."""

import hashlib
from collections.abc import Iterable
from dataclasses import replace
from email.parser import BytesHeaderParser, HeaderParser

import orjson

from collector.protocols.messages import HttpRequest
from collector.providers.content import texts
from collector.providers.dialects.chat import model_of
from collector.providers.dialects.prompt import Prompt, one_message
from collector.providers.dialects.reply import ModelReply
from collector.providers.endpoints import is_image_path
from collector.providers.prices import Usage
from collector.providers.values import Json, count, dig, label, obj, objects, string

PROVIDER = "openai"
_MOST_FIELDS, _LONGEST_HEAD = 256, 2048


def with_form_as_json(request: HttpRequest) -> HttpRequest:
    """The request as if it had been sent as JSON. A digest stands for each file."""
    kind = request.headers.get("content-type", "")
    if not (kind.startswith("multipart/") and is_image_path(request.path)):
        return request
    fields: Json = {"images": []}
    # Only headers go through the parser, which takes seconds over a large picture.
    boundary = HeaderParser().parsestr(f"Content-Type: {kind}").get_boundary("")
    for part in request.body.split(f"--{boundary}".encode(), _MOST_FIELDS)[1:]:
        head, _, content = part.removesuffix(b"\r\n").partition(b"\r\n\r\n")
        headers = BytesHeaderParser().parsebytes(head[:_LONGEST_HEAD].lstrip())
        if headers.get_filename():
            fields["images"].append(hashlib.sha256(content).hexdigest())
        elif (name := headers.get_param("name", header="content-disposition")) in ("model", "prompt"):
            fields[str(name)] = content.decode(errors="replace")
    return replace(request, body=orjson.dumps(fields))


def read_request(path: str, body: Json) -> Prompt | None:
    if not ("prompt" in body and is_image_path(path)):
        return None
    given = body.get("images") or body.get("image") or []
    return picture_prompt(model_of(path, body), body["prompt"], given if isinstance(given, list) else [given])


def picture_prompt(model: str, text: object, pictures: Iterable[object]) -> Prompt:
    return one_message(model, "\n".join(texts([text, *({"image": picture} for picture in pictures)])))


def read_reply(reply: ModelReply, name: str, document: Json) -> bool:
    kind = string(document.get("type"))
    if kind.startswith(("image_generation.", "image_edit.")) and not kind.endswith(".completed"):
        return True
    drawn = [it.get("b64_json") or it.get("url") for it in objects(document.get("data")) or [document]]
    if not any(drawn) or ("data" not in document and not kind.endswith(".completed")):
        return False
    reply.identify(None, document.get("model"))
    for picture in drawn:
        reply.draw(picture)
    reply.stop("completed")
    reply.usage = picture_usage(obj(document.get("usage")))
    reply.usage.extra = svg_usage([document])
    return True


def picture_usage(usage: Json) -> Usage:
    made = count(usage.get("output_tokens"))
    parts = {
        "input_image": count(dig(usage, "input_tokens_details", "image_tokens")) or 0,
        "output_image": (made or 0) - (count(dig(usage, "output_tokens_details", "text_tokens")) or 0),
    }
    return Usage(count(usage.get("input_tokens")), made, parts=parts)


def svg_usage(results: list[Json]) -> list[tuple[str, Usage]]:
    """A language model writes a picture that is asked for as SVG, and is billed on top."""
    return [
        (label(usage.get("model")), Usage(count(usage.get("input_tokens")), count(usage.get("output_tokens"))))
        for usage in objects([result.get("svg_usage") for result in results])
    ]
