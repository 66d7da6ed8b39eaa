"""One table for each kind of tie between a secret and the text around it. § stands for a made-up secret."""

import json
import random
import shlex

import pytest

from collector.masking import Masker, MaskingConfig
from tests.masking.test_secrets import ALNUM, made_up, masked, starred

# The text leaves no doubt, so even a plain word is masked.
CERTAIN = [
    'MNEMONIC="§"',
    "wallet_seed_phrase = '§'",
    "git config --global github.token §",
    "kubectl create secret generic db --from-literal=primary=§ -n shop",
    # The name and the value in two fields
    "env:\n  - name: DB_PASSWORD\n    value: §\n  - name: DB_HOST\n    value: db1.internal",
    '- name: "SMTP_PASS"\r\n  value: "§"\r\n',
    "- value: §\n  name: DB_PASSWORD\n- value: replica2\n  name: DB_HOST",
    "    11→  - name: DB_PASSWORD\n    12→    value: '§'\n",
    "+  - name: DB_PASSWORD\n+    value: §\n",
    '[{"name": "DB_HOST", "value": "db1"}, {"name": "DB_PASSWORD", "value": "§"}]',
    '{\n  "Name": "/prod/db/password",\n  "Type": "SecureString",\n  "Value": "§"\n}',
    '{"value":"§","key":"db.password"}',
    "--parameters ParameterKey=DBPassword,ParameterValue=§ ParameterKey=Size,ParameterValue=large2",
    'variable "db_password" {\n  type    = string\n  default = "§"\n}',
    "aws ssm put-parameter --name /prod/db/password --value § --type SecureString",
    "gh secret set DB_PASSWORD --body §",
    # XML
    '<add key="DbPassword" value="§" />',
    "<property>\n  <name>db.password</name>\n  <value>§</value>\n</property>",
    "<key>Password</key>\n<string>§</string>",
    '<entry key="db.password">§</entry>',
    '<wsse:Password Type="PasswordText">§</wsse:Password>',
    "<password>\n    §\n</password>",
    "<Password><![CDATA[§]]></Password>",
    "<db.password>§</db.password>",
    # Below the name
    "password: |\n  §\nport: 5432",
    "db:\n  secret: >-\n    §\n    §\n  user: app",
    "- name: DB_PASSWORD\n  value: |\n    §\n",
    'password = """§"""',
    "User name,Password,Console sign-in URL\r\nann,§,https://a.test/console\r\nbob,§,https://a.test/console",
    # After a space
    "FROM debian\nENV DB_PASSWORD §\nRUN make",
    "setenv DB_PASSWORD §",
    "set -gx DB_PASSWORD §",
    "port 6379\nrequirepass §\nmasterauth §\n",
    "rootpw\t\t§",
    "redis-cli config set requirepass §",
    "git config --global sendemail.smtpPass §",
    "machine api.test login ann password §",
    "machine api.test\n  login ann\n  password §\n",
    "machine api.test password § login ann",
    '#define WIFI_PASSWORD "§"',
    # Sentences
    "my password is §",
    "The password for the admin account is §. Log in with it.",
    'Change the root password to "§" please',
    # Code
    "define('DB_PASSWORD', '§');",
    "define( 'DB_PASSWORD', '§' );",
    "os.getenv('DB_PASSWORD', '§')",
    'os.environ.get(\n    "DB_PASSWORD",\n    "§",\n)',
    'config("DB_PASSWORD", default="§")',
    'props.setProperty("password", "§");',
    "const pw = process.env.DB_PASSWORD || '§';",
    "ENV['DB_PASSWORD'] ||= '§'",
    "config.apiKey ??= '§';",
    'os.getenv("DB_PASSWORD") or "§"',
    'env::var("DB_PASSWORD").unwrap_or("§".into())',
    'ENV.fetch("DB_PASSWORD") { "§" }',
    "POSTGRES_PASSWORD: ${DB_PASSWORD:-§}",
    "password: str = '§'",
    'password: Optional[str] = "§"',
    'password: str | None = "§"',
    'const PASSWORD: &str = "§";',
    'var password string = "§"',
    'char password[32] = "§";',
    'source.setPassword("§");',
    # SQL
    "CREATE USER app WITH PASSWORD '§';",
    "alter role app with encrypted password '§';",
    "CREATE USER 'app'@'%' IDENTIFIED BY '§';",
    "alter user 'app'@'%' identified with mysql_native_password by '§';",
    "CREATE USER app IDENTIFIED BY §;",
    "SET PASSWORD FOR 'app'@'%' = '§';",
    "SET PASSWORD = PASSWORD('§');",
    "INSERT INTO users (name, created, password) VALUES ('ann, b', now(), '§');",
    # Names
    "PASS=§",
    "DB_PW=§",
    "DBPASS=§",
    "RENDER_TOKEN=§",
    "CACHE_PASS=§",
    "DB_PASSWORD_READONLY=§",
    "db_password_replica: §",
    "smtp_pass = §",
    'smtpPass: "§"',
    "spring.datasource.password=§",
    '"SecretString": "§"',
    "aws secretsmanager create-secret --secret-string §",
    'psk="§"',
    "**Password:** §",
    "Uid=app;Pwd=§;",
    # Standard input
    "echo § | sudo -S apt update",
    "echo '§'|sudo -u root -kS id",
    "printf '%s\\n' \"§\" | sudo --stdin id",
    "sudo -S id <<< '§'",
    "echo -n § | docker login -u ann --password-stdin registry.test",
    "echo § | gh auth login --with-token",
    "echo § | gpg --batch --passphrase-fd 0 -d a.gpg",
    "echo 'ann:§' | sudo chpasswd",
    "chpasswd <<EOF\nann:§\nbob:§\nEOF\nls",
    "cat <<EOF | chpasswd\nann:§\nEOF",
    "(echo §; echo §) | passwd ann",
    "echo § | passwd --stdin ann",
    "echo § | npx wrangler secret put STRIPE",
    "echo § > /run/secrets/db_password",
    # Arguments
    "htpasswd -b .htpasswd ann §",
    "htpasswd -nbB ann '§' > users && ls",
    "htpasswd -c -B -b /etc/nginx/users ann §",
    "rabbitmqctl add_user ann §",
    "mysqladmin -u root password §",
    "openssl passwd -6 §",
    "smbclient //host/share -U ann%§",
    "unzip -P § a.zip",
    "ssh-keygen -t ed25519 -N § -f id",
    # Addresses
    "db.internal:5432:app:ann:§",
    "*:*:*:ann:§\n",
    'sql.Open("mysql", "ann:§@tcp(db:3306)/app")',
    "DSN=ann:§@unix(/run/mysql.sock)/app",
    "postgres://ann:§@db/app",
    # Other languages
    "senha: §",
    "Пароль: '§'",
    "密码：§",
    "DB_KENNWORT=§",
    # Dialogues
    "USER ann\r\nPASS §\r\n",
    "> USER ann\n< 331 Please specify the password.\n> PASS §\n",
    "printf 'USER ann\\r\\nPASS §\\r\\n' | nc localhost 110",
    "quote USER ann\nquote PASS §",
    "AUTH PLAIN §",
    'expect "Password:"\nsend "§\\r"',
    "child.expect('assword:')\nchild.sendline('§')",
    # Sessions of web servers
    "PHPSESSID=§; path=/",
    "cookies={'sessionid': '§'}",
]
# The text only suggests a secret, so the value must be no plain word.
LIKELY = [
    'proxy-user = "ann:§"',
    "127.0.0.1:6379> AUTH §",
    "printf 'AUTH default §\\r\\nPING\\r\\n' | nc localhost 6379",
    "a1 LOGIN ann §\r\n",
    "PRIVMSG NickServ :IDENTIFY §",
    "JWT=§",
    "HASHID_SALT=§",
    "PEPPER=§",
    "API Key: §",
    "Secret access key = §",
    "api.key=§",
    "**API key**: `§`",
    "Password (admin): §",
    "Password:\n§\n",
    "auth: { user: 'ann', pass: '§' }",
    'db.createUser({user: "ann", pwd: "§"})',
    "User: ann Pass: §",
    "GITHUB_TOKEN_CI=§",
    "REDIS_AUTH=§",
    "log in with password § and look",
    "the API key is §, use it",
    "nmcli dev wifi connect home password §",
    "credentials: ann / §",
    "| DB_PASSWORD | § |",
    "Access key ID,Secret access key\nann,§\n",
    " id | name | password \n----+------+----------\n  1 | ann  | §\n(1 row)",
    " name | password \n------+----------\n ann  | §\n(1 row)",
    "password\tname\n§\tann",
    "USER    PASSWORD         ROLE\nbob     -                user\nann     §   admin",
    "   user      api_key\n0   ann      §",
    "┌──────┬──────────┐\n│ user │ password │\n├──────┼──────────┤\n│ ann  │ § │",
    "+---------+\n| api_key |\n+---------+\n| § |\n+---------+",
    '{"db_password": {\n  "sensitive": true,\n  "type": "string",\n  "value": "§"\n}}',
    "api_key:\n  type: string\n  default: §",
    "name\tapi_key\tplan\nann\t§\tfree",
    'password = SecretStr("§")',
    'password: str = Field(default="§")',
    'if password == "§":',
    'requests.get(url, auth=("ann", "§"))',
    'smtp.login(user, "§")',
    'page.fill("#password", "§")',
    "influx -u ann -p § -d app",
    "http -a ann:§ a.test",
    "ann:§@db.internal:5432/app",
    "jdbc:oracle:thin:ann/§@db:1521/app",
]
# Only a word on its line suggests a password, so the value must mix kinds of character as password rules ask.
AFTER_A_CUE = [
    "Mein Passwort ist §",
    "Das Kennwort lautet §.",
    "mi contraseña es §, gracias",
    "密码是§",
    "the db password, §, is in the vault",
    "A temporary password is generated for root@localhost: §",
    'expect "Password:"; send "§"',
    "await page.getByLabel('Password').fill('§')",
    '<input type="password" value="§">',
    "$p = ConvertTo-SecureString '§' -AsPlainText -Force",
    'mysqli_connect("db1", "ann", "§", "app")',
    "net user ann § /add",
    "gh secret set DB -b §",
    "WIFI:T:WPA;S:home;P:§;;",
]
IN_A_LITERAL = [
    'ftp_login($connection, "ann", "§");',
    "User.objects.create_superuser('admin', 'a@a.test', '§')",
    'bcrypt.hash("§", 10)',
    'rotate("§", "§")',
    'b64encode(b"ann:§")',
    'echo -n "ann@a.test:§" | base64',
]
ODD = ["hunter2", "Tr0ub4dor-3x", "p@ssW0rd!9", made_up(24)]


@pytest.mark.parametrize("form", CERTAIN + LIKELY)
def test_a_secret_is_masked_and_the_text_around_it_stays(form):
    for secret in ODD + ["letmein"] * (form in CERTAIN):
        assert starred(form.replace("§", secret)) == form.replace("§", "*")


@pytest.mark.parametrize(
    "form", ["PIN=§", "SIM_PIN_CODE=§", "pkcs11-tool --pin § -O", '{"pin": "§"}', "my PIN is §.", "npm publish --otp=§"]
)
def test_a_numeric_code_is_masked(form):
    for code in ("4829", "048213"):
        assert starred(form.replace("§", code)) == form.replace("§", "*")


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ('{"number": "x", "cvc": "§"}', "737"),
        ("card_security_code=§", "7371"),
        ("Your verification code is §.", "482913"),
        ("aws sts get-session-token --token-code §", "482913"),
        ("backupCode=§", "4829-1732"),
        ("Your recovery codes:\n\n  1. §\n  2. §\n\nKeep them safe", "a1b2c-3d4e5"),
        ("snmp-server community § RO", "Tr0ub4dor-3x"),
        ("rocommunity § 10.0.0.0/8", "Tr0ub4dor-3x"),
        ("passwords:\n  - §\n  - §\nport: 5432", "Tr0ub4dor-3x"),
    ],
)
def test_a_code_is_masked_by_a_name_of_several_words(form, secret):
    assert starred(text := form.replace("§", secret)) == form.replace("§", "*")
    assert starred(json.dumps(text)) == json.dumps(form.replace("§", "*"))


@pytest.mark.parametrize(
    "form",
    [
        "API_KEYS=§,§ make",
        "JWT_SECRETS=§",
        '{"tokens": ["§", "§"], "user": "ann"}',
        '{\n  "unseal_keys_b64": [\n    "§",\n    "§"\n  ]\n}',
        "api_keys:\n  - §\n  - §\n",
        "Unseal Key 1: §\nUnseal Key 2: §",
        "vault operator unseal §",
        "doctl -t § compute droplet list",
        "dotnet nuget push a.nupkg -k '§'",
        "cargo login §",
    ],
)
def test_keys_are_masked_in_a_list_and_as_any_programs_token(form):
    assert starred(text := form.replace("§", made_up(44))) == form.replace("§", "*")
    assert starred(json.dumps(text)) == json.dumps(form.replace("§", "*"))


@pytest.mark.parametrize(
    "form",
    [
        "sessionid=§",
        "connect.sid=§",
        "http://a.test/b;jsessionid=§",
        "ASP.NET_SessionId=§",
        "X-Session-Id: §",
        "export BW_SESSION=§",
        "#HttpOnly_a.test\tFALSE\t/\tTRUE\t1790000000\tid\t§\n",
        '{"cookies": [{"name": "id", "value": "§", "domain": "a.test"}]}',
    ],
)
def test_what_opens_a_session_is_masked(form):
    assert starred(text := form.replace("§", made_up(32))) == form.replace("§", "*")
    assert starred(json.dumps(text)) == json.dumps(form.replace("§", "*"))


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("http://a.test/?sessionId=§", "3f2a9c1e-7b4d-4e8a-9c21-5d6e7f8a9b0c"),
        ("http://a.test/?jwt=§", "abc.def.ghi1"),
        ("AUTH_SESSION=§", "3f2a9c1e-7b4d-4e8a-9c21-5d6e7f8a9b0c"),
        ("DB_PASSWORD_SESSION=§", "letmein"),
        ("SECRET_PIN=§", "hunter2"),
        ("SECRET_PIN=§", "4829"),
        ("auth_token_jwt: §", "hunter2"),
    ],
)
def test_a_weak_ending_does_not_unmask_what_the_rest_says_is_secret(form, secret):
    assert starred(form.replace("§", secret)) == form.replace("§", "*")


@pytest.mark.parametrize("form", ["creds: ann/§", 'basicAuth: "ann:§"', "websocat --basic-auth ann:§ wss://a.test"])
def test_a_password_is_masked_where_it_shares_a_value_with_its_user(form):
    assert not [secret for secret in ODD if secret in masked(form.replace("§", secret))]


@pytest.mark.parametrize("form", AFTER_A_CUE + IN_A_LITERAL)
def test_what_looks_like_a_password_is_masked_in_the_line_of_a_cue_and_as_a_literal(form):
    for secret in [*ODD[1:], "Summer2024", "s3cret!pass"]:
        assert starred(form.replace("§", secret)) == form.replace("§", "*")


@pytest.mark.parametrize("form", CERTAIN + LIKELY + AFTER_A_CUE + IN_A_LITERAL)
def test_a_secret_stays_masked_among_other_lines_inside_json_and_inside_a_shell_command(form):
    text = f"first line\n{form}\nlast line".replace("§", "Tr0ub4dor-3x")
    argv = ["bash", "-c", text]
    for wrapped in (text, json.dumps({"output": text}, ensure_ascii=False), argv, shlex.join(argv)):
        assert "0ub4" not in str(masked(wrapped))


@pytest.mark.parametrize("form", [form for form in CERTAIN if form.startswith(("htpasswd -b", "rabbit", "aws", "smb"))])
def test_a_secret_is_masked_in_the_arguments_of_an_exec(form):
    assert starred([word.replace("§", "two words") for word in form.split()]) == form.replace("§", "*").split()


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("postgres://app:§@db:5432/app", "ab/cd+ef=="),
        ("amqp://app:§@queue", "9a/b#c?d"),
        ("curl -b '§' https://a.test", "session=abc123; theme=dark"),
        ("curl -fsS https://§", "hc-ping.com/3f2a9c1e-7b4d-4e8a-9c21-5d6e7f8a9b0c"),
        ("curl -X POST https://api.§", f"vercel.com/v1/integrations/deploy/prj_{made_up(28)}/{made_up(10)}"),
        ("curl -sb § https://a.test", "sid=abc123"),
        ("https://api.telegram.org/bot§/sendMessage", "123456789:" + made_up(35)),
        ("send with §.", "123456789:AA" + made_up(33)),
        ("root:§:19000:0:99999:7:::", "$6$" + made_up(16) + "$" + made_up(86)),
        ("use §", "acme_live_" + made_up(32)),
        ("password: §\nport: 1", "a1,b)c&d"),
        ("the passphrase is '§'", "correct horse battery"),
    ],
)
def test_a_secret_with_separators_in_it_is_masked_whole(form, secret):
    assert starred(form.replace("§", secret)) == form.replace("§", "*")


@pytest.mark.parametrize(
    "form",
    [
        "wandb login §",
        "codecov -t § -f coverage.xml",
        "sonar-scanner -Dsonar.login=§",
        "KEY=§",
        "./decrypt --key § in.bin",
        "hmac=§",
        "NEW_RELIC_LICENSE=§",
        "TOTP_SEED=§",
        "curl -d @a.json https://chat.test/hooks/§",
        "https://flows.test/webhook/orders/§?wait=true",
    ],
)
def test_a_token_that_looks_like_a_hash_or_a_uuid_is_masked_by_what_stands_before_it(form):
    for secret in (made_up(40, "0123456789abcdef"), "0b6f3c1e-7a52-4d98-9c41-5e2f8a7d3b60"):
        assert starred(form.replace("§", secret)) == form.replace("§", "*")


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ("license: §", "K7QP-M2XD-9RTB-4HWC"),
        ("Product key: §", "K7QPX-M2XDC-9RTBV-4HWCQ-7YJ3M"),
        ("security code: §", "737"),
        ("snmp:\n  community: §\n  version: 2", "wint3rmute"),
        ("hostname r1\ntacacs-server host 10.0.0.1 key §\n!", "wint3rmute"),
        ("crypto isakmp key § address 10.0.0.1", "wint3rmute"),
        ("username ann password 7 §", "094F471A1A0A"),
        ("interface e0\n ip ospf message-digest-key 1 md5 §\n", "wint3rmute"),
        ("enable secret 5 §", "$1$mERr$" + made_up(22)),
    ],
)
def test_serial_numbers_and_the_keys_of_network_devices_are_masked(form, secret):
    assert starred(form.replace("§", secret)) == form.replace("§", "*")


@pytest.mark.parametrize("line_break", ["\n", "\r\n", "\\n", "\n    12\t"])
@pytest.mark.parametrize(("first", "last"), [(1, 99), (3, 6), (-3, 99), (-2, 99)])
def test_any_part_of_a_private_key_is_masked(line_break, first, last):
    rng = random.Random(1)
    body = ["".join(rng.choices(ALNUM + "+/", k=size)) for size in [64] * 8 + [22]]
    lines = ["-----BEGIN " + "PRIVATE KEY-----", *body, "-----END " + "PRIVATE KEY-----"]
    result = masked(line_break.join(lines[first:last]), field="text")
    assert [line for line in body if line[:12] in result or line[-12:] in result] == []


def test_a_tool_calls_value_is_masked_by_the_field_that_names_it():
    calls = [{"Name": "/db/password", "Value": "x"}, {"selector": "#password", "value": "x"}, {"id": "a", "value": "x"}]
    assert [list(call.values())[1] for call in starred(calls)] == ["*", "*", "x"]


@pytest.mark.parametrize(
    "text",
    [
        "- name: DB_PASSWORD\n  valueFrom:\n    secretKeyRef:\n      key: password\n- name: A\n  value: b12345",
        '<input name="password" value={password} /> <label for="password">Password</label>',
        "PASSWORD_MIN_LENGTH=12 PASSWORD_RESET_URL=https://a.test TOKEN_EXPIRY=15m PASS=0 PASS_RATE=0.95",
        "PASS src/oauth2.test.ts\nPASS: test_sha256_digest\n--- PASS: TestV2 (0.01s)\nbypass=always",
        "The password is required. The token is valid for 24h. Your password is too short, and the key is missing",
        'Password reset\npassword authentication failed for user "app"\nEnter password for user root',
        'fields = ["password", "email"]; os.getenv("API_KEY", ""); get("TOKEN", "OTHER_TOKEN")',
        'password = request.form.get("password")\ntoken: str = field(repr=False)\ndef f(token: str, mode="fast1x"):',
        "type User struct {\n\tPassword string\n\tAPIKey   []byte\n}\npassword VARCHAR(255) NOT NULL,",
        'echo "$PASSWORD" | sudo -S id; echo yes | sudo apt install x',
        "echo hello | grep passwd; echo a | sudo tee /etc/passwd",
        "htpasswd -c users ann; curl -b cookies.txt https://a.test",
        "journalctl -u app -p warning; grep password app2.log",
        "http://localhost:3000/@vite/client http://localhost:${PORT}/@fs/a node:20@sha256:1234 git@host:22/a",
        "src/app.py:1234:def:main: 12:30:45:123:456 arn:aws:iam::123456789012:role/app",
        "the process is identified by its pid, and a commit is identified by 'HEAD'",
        "send `Authorization: Bearer {user.apiKey}`; it is a config secret lookup",
        "hash the password with PBKDF2WithHmacSHA256 in UserService2, as OAuth2Client.kt:120 and RFC8018 say",
        "Das Passwort muss geändert werden. 密码错误，请重试. socket.connect(('127.0.0.1', 8080))",
        'LED_PIN=13 pin: "1.2.3" mapping=12345 {"session_id": "3f2a9c1e-7b4d-4e8a-9c21-5d6e7f8a9b0c"} session=main',
        "max_tokens: 4096, tokens = ['a', 'b2']\nsecrets:\n  - db_password2\nexit_codes: [1234]",
        "The access code is wrong. Ask the server community for help",
        "docker build -t app:3f2a9c1e . && pytest -k TestOAuth2CallbackRejectsState",
        "LICENSE=Apache-2.0 license: BSD-3-Clause\nseed: 42 login: ann2 .git/hooks/pre-commit-msg-sample-2",
        "press the key F12\nprimary key user_id\nhttps://a.test/repos/a/b/hooks/12345678",
        'open("sampleInput3.json"); strftime("%Y%m%d-%H%M%S"); Sprintf("message-%03d", n); get("OAuth2Client")',
        'docker run --user=node:node "python:3.12-slim"; user = "app:1000"; auth: https://a.test/v2',
        "import user, password, host\nfrom a import b, c, d",
        "-----BEGIN CERTIFICATE-----\n" + f"{made_up(64)}\n" * 3 + "-----END CERTIFICATE-----",
        f"{made_up(64, '0123456789abcdef')}\n" * 3,
    ],
)
def test_text_that_only_speaks_of_secrets_stays_readable(text):
    assert masked(text, field="text") == text


@pytest.mark.parametrize(
    ("form", "secret"),
    [
        ('smtp.login("ann@a.test", "§")', "sunshine"),
        ('mysqli_connect("db1", "ann", "§", "app")', "sunshine"),
        ("new PDO('mysql:host=db1;dbname=app', $user, '§');", "sunshine"),
        ('DriverManager.getConnection(url, "ann", "§")', "sunshine"),
        ("rclone config create box sftp host a.test user ann pass § port 22", "hunter22"),
        ("rclone\0config\0create\0box\0sftp\0user\0ann\0pass\0§", "hunter22"),
        ("ffmpeg -i a.mp4 -f flv rtmp://ingest.a.test/live2/§", "ab3d-4fgh-9jkl-m0pq"),
        ('new Wallet("§")', "0x" + "4c08a9f1" * 8),
        ('pyotp.TOTP("§").now()', "KRSXG5CTMVRXEZLU"),
        ("oathtool --totp -b §", "KRSXG5CTMVRXEZLU"),
    ],
)
def test_a_secret_without_a_name_is_masked_by_what_takes_it(form, secret):
    assert starred(form.replace("§", secret), field="text") == form.replace("§", "*")


@pytest.mark.parametrize("secret", ["Tr0ub4dor3x", "5f4dcc3b5aa765d61d8327deb882cf99"])
@pytest.mark.parametrize(
    "place",
    [
        "Use this password to go on with the installation:\n\n§\n",
        'Content-Disposition: form-data; name="password"\r\n\r\n§\r\n--x',
        '1) "password"\n2) "§"',
    ],
)
def test_a_password_may_stand_alone_below_the_line_that_speaks_of_it(place, secret):
    assert starred(place.replace("§", secret)) == place.replace("§", "*")


def test_a_record_under_a_secrets_name_has_its_value_masked():
    record = Masker(MaskingConfig()).mask({"db_password": {"type": "string", "value": "hunter2"}})["db_password"]
    assert (record["type"], record["value"][:8]) == ("string", "[masked:")


@pytest.mark.parametrize(
    "text",
    [
        "| Provider | Models | API Key |\n|---|---|---|\n| Google Gemini | gemini-2.0-flash, gemini-2.0-pro | Yes |",
        "secret\nsha1\nsha1collisiondetection",
        "NAME   TOKEN   IMAGE\nweb    none    k8s-web2x",
        "Reset the password\n\ncommit 3f786850e387550fdab836ed7e6dc881de23001b",
    ],
)
def test_other_columns_and_lists_below_a_secrets_name_stay(text):
    assert starred(text) == text


@pytest.mark.parametrize(
    "rows",
    [
        "id|name|password\n1|ann|§\n2|bo|§",
        "id\tpassword\tname\n1\t§\tann\n20\t§\tbo",
        r"id\tpassword\n1\t§\n2\t§",
        "     1\tid\tpassword\n     2\t7\t§\n     3\t8\t§",
        "     1→user,password\n     2→ann,§",
        "'id','name','password'\n1,'ann','§'",
        'COPY public.users (id, "user", password, seen) FROM stdin;\n1\tann\t§\t\\N\n2\tbo\t§\t\\N\n\\.\n3 rows',
        '[["host", "db"], ["password", "§"]]',
    ],
)
def test_a_secret_column_is_masked_as_databases_print_it(rows):
    assert starred(rows.replace("§", "hunter2x")) == rows.replace("§", "*")


@pytest.mark.parametrize(
    "margin",
    [
        "{0:6}→",
        "{0}\t",
        "{0}: ",
        "{0} | ",
        "{0:05}| ",
        "k8s/app.yaml:{0}:",
        "app.yaml-{0}-",
        "+",
        "-",
        "> ",
        "web-1  | ",
    ],
)
@pytest.mark.parametrize(
    "text",
    [
        "env:\n  - name: DB_PASSWORD\n    value: §\n  - name: DB_HOST\n    value: db2",
        '{\n  "Name": "/prod/db/password",\n  "Type": "SecureString",\n  "Value": "§"\n}',
        'os.environ.get(\n    "DB_PASSWORD",\n    "§",\n)',
        "<password>\n    §\n</password>",
        "<tr>\n  <th>Password</th>\n  <td>§</td>\n</tr>",
        "password: |\n  §",
    ],
)
def test_what_a_tool_puts_before_each_line_does_not_part_a_name_from_its_value(text, margin):
    shown = "\n".join(margin.format(number) + line for number, line in enumerate(text.split("\n"), 9))
    assert starred(shown.replace("§", "hunter2x")) == shown.replace("§", "*")
