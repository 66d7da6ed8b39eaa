"""A secret is found in the text as it is shown. The markup around it stays."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collector.masking import Masker, MaskingConfig
from tests.masking.test_secrets import KEYS, starred

SECRET = "hunter2x"


@pytest.mark.parametrize(
    "place",
    [
        "DB_\x1b[01;31m\x1b[KPASSWORD\x1b[m\x1b[K=§",
        "{ password: \x1b[32m'§'\x1b[39m }",
        '\x1b[34;1m"password"\x1b[0m\x1b[1;39m: \x1b[0m\x1b[0;32m"§"\x1b[0m',
        "\x1b(B\x1b[mpassword\x1b(B\x1b[m: §",
        r'{"output": "password: \u001b[32m\"§\"\u001b[39m"}',
        r"b'\x1b[1mpassword\x1b[0m: § '",
        "^[[1mpassword^[[0m: §",
        "<b>Password</b>: §",
        '<span class="key">password</span> = <span class="string">"§"</span>',
        "| **Password** | § |",
        '- textbox "Password" [active] [ref=e5]: §',
    ],
)
def test_markup_does_not_part_a_name_from_its_value(place):
    assert starred(place.replace("§", SECRET)) == place.replace("§", "*")


@pytest.mark.parametrize("text", ["Total: 52 \x1b[32mPass: 52\x1b[0m", "def connect(password, **options): ..."])
def test_markup_is_no_secret(text):
    assert starred(text) == text


@settings(derandomize=True, max_examples=200)
@given(st.lists(st.integers(0, 24), max_size=6))
def test_colours_anywhere_in_a_line_leave_no_part_of_its_secret(places):
    line = "DB_PASSWORD=1234567 # ok"
    for place in sorted(places, reverse=True):
        line = f"{line[:place]}\x1b[m{line[place:]}"
    assert not any(map(str.isdigit, Masker(MaskingConfig()).mask_text(line)))


def test_markup_that_parts_a_key_from_the_word_before_it_does_not_hide_the_key():
    assert starred(f"<b>see</b><code>{KEYS['openai']}</code>") == "<b>see</b><code>*</code>"
