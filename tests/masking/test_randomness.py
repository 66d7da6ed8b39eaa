"""Secrets with no name, no known prefix and no known place."""

import base64
import random
from functools import partial

import pytest

from collector.masking import Masker, MaskingConfig
from tests.masking import test_secrets
from tests.masking.test_secrets import ALNUM, made_up

masked, starred = (partial(helper, field="text") for helper in (test_secrets.masked, test_secrets.starred))


@pytest.mark.parametrize(
    "form",
    [
        "§",
        'jwt.sign(payload, "§")',
        "DISCORD_BOT=§",
        "./connect --with § --verbose",
        "https://eth.node.test/v2/§",
        "https://a.test/reset/§?lang=en",
        "a\\n§\\nb",
        "next=%2Fa%3D§&b",
        "\x1b[32m§\x1b[0m",
    ],
)
def test_a_random_word_is_masked_wherever_it_stands(form):
    for size in (22, 32, 64, 180):
        assert starred(form.replace("§", made_up(size))) == form.replace("§", "*")


@pytest.mark.parametrize("alphabet", [ALNUM, ALNUM + "+/", ALNUM + "-_"])
def test_nearly_every_key_of_256_bits_is_masked(alphabet):
    rng = random.Random(0)
    keys = ["".join(rng.choices(alphabet, k=43)) for _ in range(1000)]
    assert sum(key[10:33] in masked(f"use {key} now") for key in keys) <= 30


@pytest.mark.parametrize(
    ("form", "alphabet", "size"),
    [
        ("PK=§ forge script Deploy", "0123456789abcdef", 64),
        ("export TWILIO='§'", "0123456789abcdef", 32),
        ("https://mainnet.node.test/v3/§", "0123456789abcdef", 32),
        ("oathtool --totp -b §", "ABCDEFGHIJKLMNOPQRSTUVWXYZ234567", 32),
    ],
)
def test_a_key_in_one_case_is_masked(form, alphabet, size):
    assert starred(form.replace("§", made_up(size, alphabet))) == form.replace("§", "*")


def test_hashes_in_hex_stay():
    md5, commit = "0cc175b9c0f1b6a831c399e269772661", "86f7e437faa5a7fce15d1ddcb9eaeaea377667b8"
    text = f"{md5}  a.txt\nBASE={commit} IMAGE_SHA256={md5 * 2} TRACE_ID={md5} https://a.test/v1/pages/{md5}"
    assert masked(text) == text


def test_a_password_in_base64_is_masked():
    encoded = base64.b64encode(b"postgres://ann:letmein@db/app").decode()
    assert starred(f"data:\n  db-url: {encoded}") == "data:\n  db-url: *="


@pytest.mark.parametrize(
    "text",
    [
        f"toolu_{made_up(24)} chatcmpl-{made_up(29)} results/call_{made_up(24)}",
        f'{{"fileId": "{made_up(33)}"}} --folder-id {made_up(28)} sha={made_up(43)}',
        f'"integrity": "sha512-{made_up(40)}/{made_up(45)}=="',
        f"dist/assets/{made_up(22)}.js dist/assets/index-BMhL3x9Q.css",
        "unsloth/gemma-4-26B-A4B-it-GGUF Meta-Llama-3-70B-Instruct-Q4_K_M",
        "getXMLHttpRequestByURLAndID PBKDF2WithHmacSHA256AndAES_128 TLS_ECDHE_RSA_WITH_AES_128_GCM_SHA256",
        "/Users/ann/Library/Application/QUERY-2026-02-14T15-17-03Z 01KPFT3K7ZQ8M2XD9RTB4HWC5E",
        f"data:image/png;base64,{made_up(5000)}",
    ],
)
def test_ids_checksums_names_and_whole_files_stay(text):
    assert masked(text) == text


def test_the_ids_of_a_call_stay_so_that_two_records_of_it_still_match():
    name = made_up(28)
    asked = {"id": name, "name": "open", "arguments": {"document_id": name, "ids": [name], "unlock": name}}
    call = Masker(MaskingConfig()).mask({"response_id": name, "conversation": name, "tool_calls": [asked]})
    assert call["tool_calls"][0]["arguments"].pop("unlock").startswith("[masked:")
    del asked["arguments"]["unlock"]
    assert call == {"response_id": name, "conversation": name, "tool_calls": [asked]}


def test_a_providers_key_is_masked_under_the_name_of_an_id_too():
    assert starred({"id": "ghp_" + made_up(36), "user_id": "ghp_" + made_up(36)}) == {"id": "*", "user_id": "*"}
