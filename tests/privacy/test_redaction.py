import base64
import inspect
import json
import random
import string
from importlib import import_module
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hermes_observability.privacy.known import secret_values
from hermes_observability.privacy.redaction import Redactor
from support.secret_samples import SAMPLES, SECRETS, forms, leaks


def noise(length, alphabet=string.ascii_letters + string.digits):
    return "Q7" + "".join(random.Random(length).choices(alphabet, k=length - 2))


KEYS = {
    "openai_key": "sk-" + "proj-" + noise(60),
    "anthropic_key": "sk-" + "ant-api03-" + noise(80),
    "openrouter_key": "sk-" + "or-v1-" + noise(64),
    "langfuse_key": "sk-" + "lf-" + "-".join(["1a2b3c4d", "1a2b", "4c3d", "8e9f", "0a1b2c3d4e5f"]),
    "google_key": "AI" + "za" + noise(35),
    "google_token": "ya" + "29." + noise(90),
    "aws_key": "AK" + "IA" + noise(16, string.ascii_uppercase),
    "nvidia_key": "nv" + "api-" + noise(64),
    "huggingface_token": "hf" + "_" + noise(34),
    "github_token": "gh" + "p_" + noise(36),
    "gitlab_token": "gl" + "pat-" + noise(20),
    "slack_token": "xo" + "xb-1234567890-1234567890-" + noise(24),
    "discord_token": "MT" + noise(24) + "." + noise(6) + "." + noise(38),
    "stripe_key": "sk" + "_live_" + noise(24),
    "groq_key": "gs" + "k_" + noise(52),
    "xai_key": "xa" + "i-" + noise(80),
    "npm_token": "np" + "m_" + noise(37),
    "pypi_token": "py" + "pi-Ag" + noise(70),
    "sendgrid_key": "SG" + "." + noise(22) + "." + noise(44),
    "jwt": "ey" + "J" + noise(17) + ".ey" + "J" + noise(50) + "." + noise(43),
}
VALUE = noise(18)
PEM_LINES = [noise(64 + number, string.ascii_letters + "+/")[:64] for number in range(4)] + ["Zm9vYg=="]
BEGIN, END = (f"-----{word} RSA PRIVATE" + " KEY-----" for word in ("BEGIN", "END"))
NAMED = [
    "DB_PASSWORD=@",
    "export OPENAI_API_KEY='@'",
    "MY_SERVICE_KEY_2=@",
    "aws_secret_access_key = @",
    "password: @",
    'client_secret: "@"',
    '{"password": "@", "user": "ann"}',
    "{'accessToken': '@'}",
    'config["api_key"] = "@"',
    "'secret' => '@',",
    'apiKey := "@"',
    'api_key: str = "@"',
    "Authorization: Bearer @",
    "curl -H 'Authorization: Basic @' host",
    '{"Authorization": "Bearer @"}',
    "X-Api-Key: @",
    "Cookie: theme=dark; sid=@",
    "https://example.test/a?x=1&access_token=@&y=2",
    "https://example.test/a?sig=@",
    "https://example.test/a?key=@",
    "Server=db;Pwd=@;Database=x",
    "tool --password=@ --verbose",
    "tool --api-key @ --verbose",
    "curl -u ann:@ host",
    "<password>@</password>",
    "Your API key: @",
    "Incorrect API key provided: @.",
    "mysql -u root -p@ shop",
    "sshpass -p @ ssh host",
    "docker login -u ann -p @ host",
    "redis-cli -h cache -a @ ping",
    "CREATE USER ann IDENTIFIED BY '@';",
    "hermes config set SOME_API_KEY @",
    'setx SOME_API_KEY "@"',
    "ENV API_TOKEN @",
    '{"api_keys": ["@", "@"], "n": 1}',
    "**Password:** @",
    "password: `@`",
    "api_key: abc.@",
    "AWS_SECRET_ACCESS_KEY=/a@/@",
    "my password is @.",
    "machine host login ann password @",
    "- name: DB_PASSWORD\n  value: @",
    '[{"name": "API_TOKEN", "value": "@"}]',
    "https://hooks.slack.com/services/T000/B000/@abcdef",
]
redact = Redactor().redact


def escaped(text, times):
    for _ in range(times):
        text = json.dumps({"output": text, "exit_code": 0})
    return text


def unescaped(text, times):
    for _ in range(times):
        document = json.loads(text)
        assert document["exit_code"] == 0
        text = document["output"]
    return text


@pytest.mark.parametrize("times", [0, 1, 2])
@pytest.mark.parametrize("kind", KEYS)
def test_a_key_is_masked_whole_and_named(kind, times):
    masked, kinds = redact(escaped(f"first\n{KEYS[kind]}\nlast", times))
    assert (unescaped(masked, times), kinds) == (f"first\n[masked:{kind}]\nlast", [kind])


@pytest.mark.parametrize("times", [0, 1, 2])
@pytest.mark.parametrize("template", NAMED)
def test_a_value_is_masked_by_the_name_before_it(template, times):
    masked, kinds = redact(escaped(f"first\n{template.replace('@', VALUE)}\nlast", times))
    text = unescaped(masked, times)
    assert VALUE[2:10] not in text and len(kinds) == 1
    assert text.startswith("first\n" + template[:6]) and text.endswith("\nlast")
    assert redact(masked) == (masked, [])


@pytest.mark.parametrize("times", [0, 1, 2])
@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("postgres://ann:" + "p@ss:w0rd@db:5432/x", "postgres://ann:[masked:url_password]@db:5432/x"),
        ("redis://:" + "letmein@cache", "redis://:[masked:url_password]@cache"),
        ("amqp://ann:" + "a/b+c@mq", "amqp://ann:[masked:url_password]@mq"),
        (f"https://{noise(30)}@git.test/x", "https://[masked:url_password]@git.test/x"),
        ("/bot123456789:" + "AA" + noise(33) + "/getMe", "/bot123456789:[masked:telegram_token]/getMe"),
        ("password: " + "swordfish\nport: 1", "password: [masked:password]\nport: 1"),
        ("PGPASSWORD=" + "a&b;c!d psql", "PGPASSWORD=[masked:password] psql"),
        ("DB_PASSWORD=" + "ab\"cd'ef x", "DB_PASSWORD=[masked:password] x"),
        ("password: " + "correct horse battery\nport: 1", "password: [masked:password]\nport: 1"),
        ("password: >-\n  " + "sword fish\nport: 1", "password: >-\n  [masked:password]\nport: 1"),
        (f"  api_key: |\r\n    {VALUE}\r\n    {VALUE}\r\n  a: 1", "  api_key: |\r\n    [masked:api_key]\r\n  a: 1"),
        (f"8|secret: |\n9|  {VALUE}\n10|  {VALUE}\n11|a: 1", "8|secret: |\n9|  [masked:secret]\n11|a: 1"),
        (json.dumps({"password": 'two "words"\\', "n": 1}), '{"password": "[masked:password]", "n": 1}'),
        (json.dumps({"password": 123456, "n": 1}), '{"password": "[masked:password]", "n": 1}'),
        ("\x1b[32m" + KEYS["github_token"], "\x1b[32m[masked:github_token]"),
        ("鍵は" + KEYS["aws_key"] + "です", "鍵は[masked:aws_key]です"),
        ("\n".join(["a", BEGIN, *PEM_LINES, END, "z"]), "a\n[masked:private_key]\nz"),
        ("\r\n".join(["a", BEGIN, *PEM_LINES[:2], "z z"]), "a\r\n[masked:private_key]\r\nz z"),
        ("\n".join(["a", *PEM_LINES, END, "z"]), "a\n[masked:private_key]\nz"),
        ("\n".join(f"{n}|{x}" for n, x in enumerate([BEGIN, *PEM_LINES, END], 8)), "8|[masked:private_key]"),
        ("\n".join([BEGIN, "Proc-Type: 4,ENCRYPTED", "DEK-Info: AES,0A", "", *PEM_LINES, END]), "[masked:private_key]"),
    ],
    ids=lambda text: str(len(text)),
)
def test_only_the_secret_goes(text, expected, times):
    assert unescaped(redact(escaped(text, times))[0], times) == expected


@pytest.mark.parametrize("times", [0, 1, 2])
@pytest.mark.parametrize(
    "text",
    [
        "token = get_token()",
        "def login(password: str, token: Optional[str] = None, api_key=api_key):",
        "max_tokens=100",
        "self.password = password",
        'api_key = os.environ["OPENAI_API_KEY"]',
        "API_KEY=${API_KEY}",
        "API_KEY=<your key>",
        "  password: |\n  port: 5432",
        "password: >-\n  ${DB_PASSWORD}",
        "token: |\n  The word that the lexer has just read.",
        f"a.pem:1:{BEGIN}\na.pem:27:{END}",
        'headers = {"Authorization": f"Bearer {token}"}',
        'name = input("Password: ").strip() + "x"',
        '{"prompt": "Enter password:", "next": "token="}',
        '{"password": {"type": "string"}, "token": null, "key": "user-123456789"}',
        "if token == other or password != '':",
        "sorted(rows, key=lambda row: row.name)",
        "The password: it must be long. A bearer token is a secret: keep it safe.",
        "commit 9fceb02d0ae598e95dc970b74767f19372d61af8 id 123e4567-e89b-12d3-a456-426614174000",
        "pip install sk-learn-extra-for-python3 task-management-dashboard-2024",
        "http://localhost:8080/users/@ann and ssh://git@host:22/x",
        "PWD=/home/ann/work",
        "run vault login first, or vault login -method=userpass username=ann1; net user ann * /add",
        'gh secret set KEY --body "$KEY"; gh pr create --body hello123; gh variable set A -b hello123',
        "PASSWORD_MIN_LENGTH=12 TOKEN_URL=https://a.test/v2/token SECRET_NAME=prod/db-2024a API_KEY_ID=a1b2c3d4e5f6",
        'fields = ("password", "username"); get("api_key", "base_url"); first("A_API_KEY", "B_API_KEY")',
        'token or "none given"; key_pat = r"[a-z0-9]{8}"; ${DB_PASSWORD:?missing} ${API_KEY:-}',
        '<input type="password" name="password" id="p"> <label>Password</label> <td>API_KEY</td>',
        "- name: DB_PASSWORD\n  valueFrom: {}\n- name: PORT\n  value: 5432a",
        "apiVersion: v1\nkind: Secret\n---\napiVersion: v1\nkind: ConfigMap\ndata:\n  mode: production",
        "mkdir -p build2024 && unzip -p a.zip b && curl -b cookies.txt localhost && echo hello | jq -S .",
        'echo "$TOKEN" | docker login --password-stdin; tool --token-file secret1.txt',
        "docker run -p 8080:80 app; users are identified by name; hermes config set memory.key enabled",
        f'if line == "{BEGIN}": return',
    ],
)
def test_prose_and_code_stay_as_they_are(text, times):
    text = escaped(text, times)
    assert redact(text)[0] is text


@pytest.mark.parametrize("kind", SAMPLES)
def test_secrets_in_ordinary_files_and_commands_are_masked(kind):
    assert [text for sample in SAMPLES[kind] for text in leaks(sample)] == []
    for sample in SAMPLES[kind]:
        masked = redact(forms(sample.replace("§", SECRETS[0]) + "\nlast")[1])[0]
        output = json.loads(masked)["output"]
        assert output.startswith(sample[:4]) and output.endswith("\nlast") and redact(masked) == (masked, [])


LISTINGS = {
    "grep -rn": lambda number, line: f"deploy/id_rsa:{number}:{line}",
    "grep -A": lambda number, line: f"/srv/deployments/production/tls.key-{line}",
    "a log": lambda number, line: f"web-1  | 2026-03-01T10:00:0{number}Z INFO config: {line}",
    "records": lambda number, line: json.dumps({"path": "deploy/id_rsa", "line": number, "content": line}),
}


@pytest.mark.parametrize("times", [0, 1, 2])
@pytest.mark.parametrize("listing", LISTINGS)
@pytest.mark.parametrize("lines", [[BEGIN, *PEM_LINES, END], [BEGIN, *PEM_LINES[:3]], [*PEM_LINES, END]], ids=len)
def test_a_private_key_is_masked_when_each_line_has_a_prefix(lines, listing, times):
    listed = [LISTINGS[listing](number, line) for number, line in enumerate(lines, 1)]
    masked, kinds = redact(escaped("\n".join(["first", *listed, "last"]), times))
    text = unescaped(masked, times)
    assert [line for line in PEM_LINES if line[-8:] in text] == [] and kinds == ["private_key"]
    assert text.startswith("first\n" + listed[0][:10]) and text.endswith("\nlast")


@pytest.mark.parametrize("sort", ["", "RSA ", "EC ", "OPENSSH ", "ENCRYPTED "])
def test_a_private_key_in_base64_is_masked_and_a_certificate_is_not(sort):
    key, certificate = (
        "data: " + base64.b64encode("\n".join([first, *PEM_LINES * 20]).encode()).decode()
        for first in (f"-----BEGIN {sort}PRIVATE " + "KEY-----", "-----BEGIN CERTIFICATE-----")
    )
    assert (redact(key)[0], redact(certificate)[0]) == ("data: [masked:private_key]", certificate)


@pytest.mark.parametrize(
    "name", ["tokenize", "ftplib", "netrc", "getpass", "http.cookiejar", "smtplib", "ssl", "shlex"]
)
def test_the_standard_library_stays_readable(name):
    source = inspect.getsource(import_module(name))
    assert len(set(source.splitlines()) - set(redact(source)[0].splitlines())) <= 1


@pytest.mark.parametrize("offset", range(16_384 - 60, 16_384 + 10, 7))
def test_a_secret_is_found_where_two_pieces_meet(offset):
    for text in (KEYS["jwt"], KEYS["aws_key"], f"db_password = '{VALUE}'", "own-value-1", "ACME-123456"):
        masked = Redactor(["own-value-1"], [r"ACME-\d+"]).redact(" " * offset + text + " end")[0]
        assert masked.count("[masked:") == 1 and masked.endswith(("] end", "]' end"))


def test_a_known_secret_is_masked_in_its_escaped_forms():
    secret = 'pä"ss/wo rd\\9'
    redactor = Redactor([secret])
    for times in (0, 1, 2):
        for form in (secret, quote(secret), quote(secret, safe="")):
            assert unescaped(redactor.redact(escaped(f"a {form} z", times))[0], times) == "a [masked:known_secret] z"


def test_own_patterns_match_at_line_starts_in_json_and_leave_it_valid():
    redactor = Redactor(patterns=[r"\bACME-\d+", r"\d{9}", r"internal:.*", "z*"])
    text = json.dumps({"a": "x\nACME-12\ninternal: plan\nkept", "n": 123456789, "b": "internal: end"})
    mask = "[masked:pattern]"
    assert json.loads(redactor.redact(text)[0]) == {"a": f"x\n{mask}\n{mask}\nkept", "n": mask, "b": mask}


def test_secret_values_are_the_variables_that_hold_secrets():
    env = {
        "OPENAI_API_KEY": ' "first-value"\r',
        "db_password": "swordfish",
        "OTEL_EXPORTER_OTLP_HEADERS": "Authorization=Basic%20c2Vjb25k==,x-team=Third-3rd,x-project=production",
        "LANGFUSE_PUBLIC_KEY": "public-value",
        "HERMES_SESSION_KEY": "agent:main:telegram",
        "SSH_KEY": "/home/ann/.ssh/id",
        "TLS_KEY": "C:\\keys\\a.pem",
        "SHORT_TOKEN": "abc",
        "MAX_TOKENS": "100000000",
        "USE_TOKEN": "disabled",
        "EDITOR": "something-long",
        "AWS_SECRET_ACCESS_KEY": f"/a{VALUE}/x",
    }
    assert secret_values(env) == ["first-value", "swordfish", "c2Vjb25k==", "Third-3rd", f"/a{VALUE}/x"]


FRAGMENTS = st.sampled_from(
    [
        *("password", "token", "api_key", "Cookie", "Authorization", "Bearer ", "://", "name", "value", "-u a"),
        *(
            "=",
            ":",
            ": ",
            "`",
            "[",
            "s",
            '"',
            "'",
            "\\",
            "\n",
            " ",
            ",",
            "@",
            "&",
            "}",
            "é",
            "n",
            "u00",
            "12345",
            "a=b",
            ": |\n  ",
        ),
        *(VALUE, BEGIN, END, PEM_LINES[0], KEYS["npm_token"][1:], KEYS["jwt"]),
    ]
)
TEXTS = st.lists(FRAGMENTS, max_size=12).map("".join)
DOCUMENTS = st.recursive(
    TEXTS | st.integers(), lambda inner: st.lists(inner) | st.dictionaries(TEXTS, inner), max_leaves=6
)


@settings(max_examples=400)
@given(st.lists(DOCUMENTS, max_size=3), st.sampled_from([(), (r"\d+",), ("token.*",), (r"n\w",), (r"\\",)]))
def test_json_stays_valid_and_masking_twice_changes_nothing(document, patterns):
    redactor = Redactor(["12345a=b"], patterns)
    masked, _ = redactor.redact(json.dumps(document))
    assert isinstance(json.loads(masked), list)
    assert redactor.redact(masked) == (masked, [])


@settings(max_examples=300)
@given(TEXTS, st.sampled_from(sorted(KEYS.values())), TEXTS, st.integers(0, 2))
def test_a_planted_key_never_survives(before, key, after, times):
    assert key[-12:] not in redact(escaped(f"{before}\n{key} {after}", times))[0]
