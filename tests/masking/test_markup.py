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
        "<tr><td>Password</td><td>§</td></tr>",
        '<tr>\n  <th scope="row">DB_PASSWORD</th>\n  <td><code>§</code></td>\n</tr>',
        "<thead><tr><th>user</th><th>password</th></tr></thead>\n<tbody><tr><td>ann</td><td>§</td></tr></tbody>",
        "<TR><TH>user</TH>\n<TH>password</TH>\n</TR>\n<TR><TD>ann</TD>\n<TD>§</TD>\n</TR>",
        '["DB_PASSWORD"]=>\n  string(8) "§"',
        'a:1:{s:8:"password";s:8:"§";}',
        "<dl><dt>Password</dt><dd>§</dd></dl>",
        "payload=%7B%22password%22%3A%22§%22%7D",
        "url=postgres%253A%252F%252Fann%253A§%2540db",
        r'"{\u0022password\u0022:\u0022§\u0022}"',
        "Password:\xa0§",
        "Password&nbsp;: §",
    ],
)
def test_markup_does_not_part_a_name_from_its_value(place):
    assert starred(place.replace("§", SECRET)) == place.replace("§", "*")


@pytest.mark.parametrize(
    "place",
    [
        "/login?next=%2Fdb%3Fpassword%3D§%26user%3Dann",
        r'"dsn": "user\u003dann\u0026password\u003d§\u0026ssl\u003d1"',
        '<div data-page="{&quot;password&quot;:&quot;§&quot;}">',
        "{&#39;password&#39;: &#x27;§&#x27;}",
    ],
)
def test_an_escape_that_may_belong_to_the_secret_goes_with_it(place):
    masked = starred(place.replace("§", SECRET))
    assert masked.startswith(place.partition("§")[0] + "*")
    assert masked.endswith(place[-1])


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


@settings(derandomize=True, max_examples=200)
@given(st.sets(st.integers(0, 22)), st.sampled_from(["%{:02X}", "\\u{:04x}", "&#x{:x};"]))
def test_any_characters_may_be_escaped_where_the_quotes_are(places, escape):
    line = '{"password": "kjkjkjkj"}'
    escaped = "".join(escape.format(ord(it)) if at in places or it == '"' else it for at, it in enumerate(line))
    assert not any(letter in starred(escaped) or escape.format(ord(letter)) in starred(escaped) for letter in "kj")


def test_a_password_that_holds_what_reads_as_an_escape_is_masked_whole():
    assert starred("DB_PASSWORD=ab%20cd%26ef12 make") == "DB_PASSWORD=* make"
