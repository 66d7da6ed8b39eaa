"""Every key here is made up, and put together at run time so that no scanner takes it for a real one."""

import copy
import json
import random
import re
import shlex
import string
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from collector.masking import Masker, MaskingConfig
from collector.masking.known_values import MOST

ALNUM = string.ascii_letters + string.digits


def made_up(size, alphabet=ALNUM):
    return "".join(random.Random(size).choices(alphabet, k=size))


def masked(text, masker=None, field="id"):
    """In an id, being random hides nothing, so the rule under test has to."""
    return (masker or Masker(MaskingConfig())).mask({field: text})[field]


def starred(value, masker=None, field="id"):
    return json.loads(re.sub(r"\[masked:[a-z]{10}\]", "*", json.dumps(masked(value, masker, field))))


KEYS = {
    "openai": "sk-proj-" + made_up(120, ALNUM + "_-"),
    "anthropic": "sk-ant-api03-" + made_up(93) + "AA",
    "openrouter": "sk-or-v1-" + made_up(64, "0123456789abcdef"),
    "google": "AIza" + made_up(35),
    "google oauth": "ya29." + made_up(100),
    "aws": "AKIA" + made_up(16, string.ascii_uppercase),
    "bedrock": "ABSK" + made_up(120) + "==",
    "azure": made_up(52) + "JQQJ99" + made_up(26),
    "azure client": "abc8Q~" + made_up(34),
    "groq": "gsk_" + made_up(52),
    "xai": "xai-" + made_up(80),
    "hugging face": "hf_" + made_up(34),
    "perplexity": "pplx-" + made_up(48),
    "replicate": "r8_" + made_up(37),
    "nvidia": "nvapi-" + made_up(64),
    "github": "ghp_" + made_up(36),
    "gitlab": "glpat-" + made_up(20),
    "slack": "xoxb-1234567890-" + made_up(24),
    "gitlab agent": "glagent-" + made_up(50),
    "1password": "ops_eyJ" + made_up(260),
    "doppler": "dp.pt." + made_up(43),
    "heroku": "HRKU-AA" + made_up(58),
    "planetscale": "pscale_pw_" + made_up(43),
    "stripe": "sk_live_" + made_up(24),
    "jwt": f"eyJ{made_up(30)}.eyJ{made_up(60)}.{made_up(43)}",
}


@pytest.mark.parametrize("provider", KEYS)
@pytest.mark.parametrize("place", ["{}", "it is {}.", '"a\\n{}"', "\x1b[31m{}\x1b[0m", "a%3D{}&b", "İİ {} ü"])
def test_a_providers_key_is_masked_wherever_it_stands(provider, place):
    assert starred(place.format(KEYS[provider])) == place.format("*")


@pytest.mark.parametrize(
    ("template", "secret"),
    [
        ("Authorization: Bearer *\r\nAccept: json", "abc123def456"),
        ("authorization: Basic *", "dXNlcjpwYXNz"),
        ("curl -H 'x-api-key: *' https://a.test", made_up(32)),
        ("send bearer * along", made_up(20)),
        ("Cookie: *\nHost: a", "session=abc123; theme=dark"),
        ("postgres://app:*@db:5432/app", "p@ss!word"),
        ("redis://:*@cache", "letmein"),
        ("https://*@git.test/repo", made_up(24)),
        ("https://a.test/v1?alt=sse&key=*&x=1", made_up(30)),
        ("https://a.test/?access_token=*&x=1", "abcdefgh"),
        ("https://a.test/b?sv=2024&sig=*", "abc%2Bdef123%3D"),
        ("DB_PASSWORD=* ./run", "a#b&c,d"),
        ("PGPASSWORD=* psql; ls", "letmein"),
        ("İİ export MISTRAL_API_KEY='*'", made_up(32)),
        ("a=1\\nSECRET_KEY_BASE=*\\nb=2", made_up(40)),
        ("OPENAI_KEY=*", made_up(32)),
        ("aws_secret_access_key = *\n", "/" + made_up(39)),
        ("aws configure set aws_secret_access_key *", made_up(40)),
        ("db:\n  password: *\n  port: 1", "letmein"),
        ('{"client_secret": "*", "n": 1}', 'two \\" words'),
        ('"{\\"apiKey\\": \\"*\\"}"', made_up(12)),
        ("connect(user='a', password='*')", "x"),
        ('os.environ["API_TOKEN"] = "*"', "abc123def"),
        ('run(["tool", "--token", "*"])', "abc123def"),
        ("Server=a;User Id=b;Password=*;Encrypt=true", "letmein"),
        ("<password>*</password>", "letmein"),
        ("//registry.test/:_authToken=*", made_up(36)),
    ],
)
def test_a_secret_is_known_by_what_stands_before_it(template, secret):
    assert starred(template.replace("*", secret)) == template


@pytest.mark.parametrize("secret", ["hunter2", "two words!", "it's$9x"])
@pytest.mark.parametrize(
    "command",
    [
        "tool --password * --verbose",
        "tool --db-password=* run",
        "mysql -u root -p* app",
        "sshpass -p * ssh -p 22 host",
        "docker login -u me -p * registry.test",
        "docker run -e DB_PASSWORD=* -p 80:80 image",
        "redis-cli -a * ping",
        "snmpwalk -v3 -l authNoPriv -A * switch.test",
        "curl -su me:* https://a.test",
        "openssl rsa -passin pass:* -in a.pem",
    ],
)
def test_a_password_flag_is_masked_in_argv_and_in_the_joined_command(command, secret):
    argv = [word.replace("*", secret) for word in command.split()]
    event = starred({"argv": argv, "exec": shlex.join(argv), "command": shlex.join(argv)})
    assert event["argv"] == shlex.split(event["exec"]) == shlex.split(event["command"]) == command.split()


@pytest.mark.parametrize("script", ["PASSWORD={} rm -rf build", "tool --password '{} b' && rm -rf build"])
def test_masking_a_script_leaves_its_commands_visible(script):
    argv = ["bash", "-c", script.format("hunter2")]
    event = starred({"argv": argv, "exec": shlex.join(argv)})
    assert event["argv"] == shlex.split(event["exec"]) == ["bash", "-c", script.replace(" b'", "'").format("*")]


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n", "\n    12\t"])
@pytest.mark.parametrize("end", ["-----END RSA PRIVATE KEY-----", "(output cut)"])
def test_a_private_key_is_masked_even_without_its_end(line_break, end):
    begin = "-----BEGIN RSA " + "PRIVATE KEY-----"
    result = starred(line_break.join([begin, made_up(64), made_up(63), made_up(20) + "=", end]))
    assert result.replace(line_break, "") == f"{begin}*{end}"


@pytest.mark.parametrize(
    "text",
    [
        "git show 9fceb02d0ae598e95dc970b74767f19372d61af8",
        "max_tokens=100 --max-tokens 4096 input_tokens: 123456",
        "mkdir -p dir && ssh -p 22 host && docker run -p 80:80 -u 1000:1000 mysql:8",
        "mysql -u root -p app",
        "docker run --name mysql -p3306:3306 image; find mysql -print",
        "token = get_token()",
        "def set_cookie(self, cookie: Cookie, path=None) -> None:",
        "client = OpenAI(api_key=os.environ['OPENAI_API_KEY'], token=self.token)",
        "def login(user: str, password: str, token: Optional[str] = None):",
        "connect(password=password, secret=db_secret)\nif password == other:",
        'export API_KEY=$API_KEY TOKEN="${TOKEN}" SECRET=$(cat file)',
        "docker login --password-stdin registry.test",
        "psql --no-password app; tool --password --verbose",
        "PWD=/srv/app OLDPWD=/srv SSH_AUTH_SOCK=/tmp/agent.1 TOKEN_FILE=/run/token",
        "task-0123456789abcdef0123 disk-usage-report-2024-final sk-learn-is-a-library",
        "--- PASS: TestLogin (0.01s)\n5 passed, pass: 12",
        "Unexpected token: identifier\nEnter password: \nKeyError: 'name'",
        "the bearer of this Bearer authentication",
        'grep -r "password=" src',
        "https://host:8080/a@b?page=2&key=name ssh://git@github.com/a/b",
        '{"key": "9fceb02d0ae598e95dc970b7", "next_page_token": "abc123def", "author": "Ann"}',
        "ann@example.com +1 415 555 0132 4111 1111 1111 1111",
    ],
)
def test_ordinary_text_is_left_alone(text):
    assert masked(text, field="text") == text


def test_nested_fields_and_keys_are_masked_in_a_copy():
    data = {
        "tool_calls": [{"arguments": {"password": 1234, "headers": {"Authorization": "Basic abc"}, "max_tokens": 9}}],
        KEYS["openai"]: [{"name": "DB_PASSWORD", "value": "x"}, None],
    }
    before = copy.deepcopy(data)
    assert starred(data) == {
        "tool_calls": [{"arguments": {"password": "*", "headers": {"Authorization": "*"}, "max_tokens": 9}}],
        "*": [{"name": "DB_PASSWORD", "value": "*"}, None],
    }
    assert data == before


def test_a_secret_nested_100000_deep_neither_crashes_nor_leaks():
    data = KEYS["openai"]
    for _ in range(100_000):
        data = [data]
    assert json.dumps(masked(data)).strip("[]") == '"[masked: nested too deeply]"'


def test_trying_five_keys_does_not_look_like_one_command_five_times():
    commands = [masked(f"tool --token secret{n}") for n in (1, 2, 3, 4, 5, 1)]
    assert len(set(commands)) == 5
    assert commands[0] == commands[5] == masked(commands[0])


def test_secrets_of_the_environment_are_masked_in_every_spelling():
    secret, masker = 'c0rrect "horse"/ü', Masker(MaskingConfig())
    plain = {"HOME": "/home/someone", "TOKEN_FILE": "token.json", "API_TOKEN": "short1", "DB_SECRET": "/run/secret"}
    masker.learn_environment({"APP_SECRET": secret, "DATABASE_URL": "postgres://a:battery%21staple@db", **plain})
    for spelling in (secret, json.dumps(secret)[1:-1], quote(secret), quote(secret, safe=""), "battery!staple"):
        for before in range(6):
            assert starred("x" * before + spelling, masker) == "x" * before + "*"
    assert masked(list(plain.values()), masker) == list(plain.values())


def test_the_value_learnt_longest_ago_is_forgotten_first():
    masker = Masker(MaskingConfig())
    for n in [0, 1, 0, *range(2, MOST + 1)]:
        masker.learn(f"value-{n}-x")
    assert starred(["value-0-x", "value-1-x", f"value-{MOST}-x"], masker) == ["*", "value-1-x", "*"]


FRAGMENTS = ["password", "--token", "mysql -p", "curl -u a:", "://a:", "Cookie", "x1", *"=: '\"\\\0\n@<>?\ud800İ"]


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.lists(st.sampled_from(FRAGMENTS), max_size=8).map("".join), max_size=5))
def test_whatever_surrounds_a_key_it_is_masked_and_argv_keeps_its_length(items):
    result = masked([f"{item} {KEYS['groq']}" for item in items] + items)
    assert len(result) == 2 * len(items)
    assert KEYS["groq"][4:] not in "".join(result)


def test_a_text_of_nothing_but_secrets_gets_one_mask():
    assert starred("password=abc1 " * 50_001) == "*"


def test_a_value_is_masked_once_it_is_learned_though_its_text_has_come_before():
    masker = Masker(MaskingConfig())
    assert masker.mask_text("echo correcthorse") == "echo correcthorse"
    masker.learn("correcthorse")
    assert masker.mask_text("echo correcthorse").startswith("echo [masked:")
