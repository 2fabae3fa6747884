"""No secret reaches a model, and ordinary code is left as it is. The secrets are made up as the tests run."""

import base64
import itertools
import json
import random
import string
import sysconfig
from pathlib import Path

import pytest

from harness_antigravity.tools.material.credential_files import is_credential_path
from harness_antigravity.tools.material.secrets import SecretScanner, without_secrets
from support.mcp_client import Server, commit, git, one_protocol, text_of, write
from support.reading import DIGEST, REVIEW, digest, sent, whole
from support.user import eventually

ALPHANUMERIC = string.ascii_letters + string.digits
HEX = "0123456789abcdef"
#: A file's name, and a line of it in which only the words around `@` show that it is a secret.
ASSIGNMENTS = [
    ("settings.py", 'PASSWORD = "@"'),
    ("config.py", "db_password: str = '@'"),
    ("defaults.py", 'key = os.getenv("STRIPE_SECRET", "@")'),
    ("django.py", 'SECRET_KEY = (\n    "@"\n)'),
    ("client.ts", "const apiKey = `@`;"),
    ("fallback.js", "const token = process.env.AUTH_TOKEN || '@';"),
    ("main.go", 'clientSecret := "@"'),
    ("Db.java", 'source.setPassword("@");'),
    ("wp-config.php", "define('DB_PASSWORD', '@');"),
    ("wifi.h", '#define WIFI_PASS "@"'),
    ("deploy.sh", "export PGPASSWORD=@"),
    ("backup.sh", "dump --password @ --all"),
    ("Dockerfile", "ENV ACCESS_TOKEN=@"),
    ("compose.yml", "    POSTGRES_PASSWORD: @"),
    ("pod.yaml", "- name: DB_PASSWORD\n  value: @"),
    ("manifest.yaml", "kind: Secret\nstringData:\n  other: x\n  database: @"),
    ("app.properties", "spring.datasource.password=@"),
    ("app.toml", 'signing_key = "@"'),
    ("app.ini", "passwd = @"),
    ("settings.xml", "<password>@</password>"),
    ("web.config", '<add key="ApiKey" value="@" />'),
    ("appsettings.json", '{"Db": "Server=db;User Id=app;Password=@;"}'),
    (".cursor/mcp.json", '{"env": {"SERVICE_TOKEN": "@"}}'),
    (".vscode/mcp.json", '{"args": ["--api-key", "@"]}'),
    ("request.http", "Authorization: Bearer @"),
    ("database.py", 'URL = "postgresql+asyncpg://app:@\x40db.internal/app"'),
    ("notes.ipynb", '{"source": ["password = \\"@\\"\\n"]}'),
]
BACKUPS = ["", "", "~", ".bak", ".orig"]


class Maker(random.Random):
    def text(self, length, alphabet=ALPHANUMERIC):
        return "".join(self.choices(alphabet, k=length))

    def token(self):
        """A provider's token, which gives itself away by its shape."""
        digits = string.digits
        return self.choice(
            [
                "ghp_" + self.text(36),
                "github_pat_" + self.text(22) + "_" + self.text(59),
                "glpat-" + self.text(20),
                "AKIA" + self.text(16, string.ascii_uppercase + "234567"),
                "AIza" + self.text(35),
                "sk_live_" + self.text(24),
                "sk-proj-" + self.text(47) + "7",
                "sk-ant-api03-" + self.text(93) + "AA",
                f"xoxb-{self.text(12, digits)}-{self.text(12, digits)}-{self.text(24)}",
                "npm_" + self.text(36),
                f"SG.{self.text(22)}.{self.text(43)}",
                "shpat_" + self.text(32, HEX),
            ]
        )

    def private_key(self, lines=12):
        kind = self.choice(["RSA ", "EC ", "OPENSSH ", ""]) + "PRIVATE KEY"
        body = [base64.b64encode(self.randbytes(48)).decode() for _ in range(lines)]
        return "\n".join([f"-----BEGIN {kind}-----", *body, f"-----END {kind}-----"]), body

    def corpus(self, size):
        """Files by name, and the values that must not get out."""
        files, values = {}, []
        places = itertools.cycle(ASSIGNMENTS)
        for number in range(size):
            if number % 10 == 0:
                key, lines = self.private_key()
                name, line = self.choice([("deploy.txt", key), ("keys.json", json.dumps({"pem": key}))])
            elif number % 10 < 4:
                lines = [self.token()]
                name, line = self.choice([("README.md", "Use @ for now."), ("run.py", 'connect("@")')])
            else:
                name, line = next(places)
                lines = [self.text(self.randint(20, 40), self.choice([ALPHANUMERIC, HEX])) + "7"]
            line = line.replace("@", lines[0], 1)
            files[f"d{number}/{name}{self.choice(BACKUPS)}"] = f"first\n{line}\n\nversion {number}\n"
            values += lines
        return files, values


@pytest.fixture(scope="module")
def scanner(tmp_path_factory):
    return SecretScanner(tmp_path_factory.mktemp("cache"))


def cleaned(scanner, name, text):
    data = text.encode()
    return without_secrets(data, scanner.find([(name, data)]).get(0, [])).decode()


@one_protocol
def test_none_of_200_secrets_reaches_agy_in_a_digest_a_review_or_a_plan(server, agy, project):
    files, values = Maker(16).corpus(200)
    commit(project, {"start": "x"})
    write(project, files)
    results = [digest(server, project, exclude=["/start"]), server.data(REVIEW, workingDir=project)]
    results.append(server.data("plan-antigravity", goal="x", workingDir=project, contextFiles=["."]))
    added = commit(project, {})
    write(project, {name: text.replace("version", "edition") for name, text in files.items()})
    results += [
        server.data(REVIEW, workingDir=project),
        server.data(REVIEW, workingDir=project, commit=added),
    ]
    git(project, "rm", "--quiet", "--force", "-r", ".")
    results.append(server.data(REVIEW, workingDir=project))

    heard, told = agy.heard(), json.dumps(list(map(whole, results)))
    assert [value for value in values if value[:16] in heard + told or value[-16:] in heard + told] == []
    assert [heard.count(f"version {number}\n") for number in range(200)] == [len(results)] * 200
    for result in results:
        assert {secret["path"] for secret in whole(result)["secretsReplaced"]} == files.keys()


def test_at_most_1_in_100_files_of_installed_libraries_is_touched_and_none_is_held_back(
    scanner, record_property
):
    root = Path(sysconfig.get_path("purelib"))
    paths = sorted(path for path in root.rglob("*") if path.suffix not in (".pyc", ".so") and path.is_file())
    random.Random(16).shuffle(paths)
    texts = ((path.relative_to(root).as_posix(), path.read_bytes()[:200_000]) for path in paths)
    files = list(itertools.islice((file for file in texts if 0 not in file[1]), 2000))
    touched = [files[index][0] for index in scanner.find(files)]
    record_property("touched", len(touched))
    assert len(files) == 2000
    assert len(touched) <= 20, touched
    assert [name for name, _ in files if is_credential_path(name)] == []


@pytest.mark.parametrize(
    ("name", "line", "value"),
    [
        ("a.py", 'PASSWORD = "@"', "hunter2"),
        ("a.py", 'PASSWORD = "@"', "correct horse battery staple"),
        ("a.py", 'DB_PASSWORD_PROD = "@"', "SuperSecretPassword"),
        ("a.py", 'login(user="me", password="@")', "p@$$w0rd!(x)"),
        ("a.py", 'password: str = Field(default="@")', "sunshine"),
        ("a.py", 'config("SECRET_KEY", default="@")', "letmein99"),
        ("a.rb", "{ :password => '@' }", "sunshine"),
        ("a.yml", "password: @ # mine", "correct horse battery"),
        ("a.yml", "password: >-\n  @", "Tr0ub4dor&3"),
        ("a.conf", "db_pass=@\r", "a(b[c9"),
        ("a.json", '{"password": "@"}', "密码很长很安全"),
        ("a.sql", "CREATE USER app WITH PASSWORD '@';", "letmein99"),
        ("a.sql", "CREATE USER app IDENTIFIED BY '@';", "sunshine"),
        ("env.list", "MAIL_PW=@", "sunshine"),
        ("env.list", "DB_PASSWORD_REPLICA=@", "Winter2026!"),
        ("a.yml", "password: &shared @", "sunshine"),
        ("a.yml", "password:\r\n  @\r\nuser: me", "sunshine"),
        ("a.yml", "- ROOT_PASSWORD=${ROOT:-@}", "sunshine"),
        ("a.sh", ': "${DB_PASSWORD:=@}"', "sunshine"),
        ("next.js/compose.yml", "POSTGRES_PASSWORD: @", "sunshine"),
        ("a.yml", 'kind: Secret\ndata:\n\n# Ours\n  "url": @', "c3Vuc2hpbmU="),
        ("a.json", '{"kind": "Secret", "data": {"url": "@"}}', "c3Vuc2hpbmU="),
        ("a.json", '{\n  "name": "DB_PASSWORD",\n  "value": "@"\n}', "sunshine"),
        ("a.json", '{"adminPassword": {\n  "value": "@"\n}}', "sunshine"),
        ("a.toml", "password = '''@'''", "sunshine"),
        ("a.tf", 'variable "db_password" {\n  type = string\n  default = "@"\n}', "sunshine"),
        ("a.xml", '<property name="connection.password">@</property>', "Winter2026!"),
        ("a.xml", "<password>\n  <![CDATA[@]]>\n</password>", "sunshine"),
        ("a.plist", "<key>ClientSecret</key>\n<string>@</string>", "sunshine"),
        ("a.py", 'connect("host=db password=@ dbname=app")', "Winter2026!"),
        ("a.py", 'get(url, auth=("admin", "@"))', "sunshine"),
        ("a.c", 'const char password[] = "@";', "sunshine"),
        ("a.cs", 'string Password { get; set; } = "@";', "sunshine"),
        ("a.rs", 'let password = String::from("@");', "sunshine"),
        ("a.sh", "mysql -u root -p@ app", "sunshine"),
        ("a.sh", "sshpass -p '@' ssh db", "sunshine"),
        ("Dockerfile", "RUN echo 'root:@' | chpasswd", "sunshine"),
        ("a.py", 'os.environ.get("DB_PASSWORD") or "@"', "Winter2026!"),
        ("a.py", 'smtp.login("me", "@")', "sunshine"),
        ("a.rb", "ENV['SMTP_PASSWORD'] ||= '@'", "sunshine"),
        ("a.yml", 'password: {{ .Values.given | default "@" }}', "Winter2026!"),
        ("a.tsx", '<Map apiKey={"@"} />', "q7Zr2Lm9Xc4Vb8Nk1Jh5"),
        ("a.xml", '<meta-data name="API_KEY"\n  android:value="@"/>', "q7Zr2Lm9Xc4Vb8Nk1Jh5"),
        ("README.md", "**Password:** `@`", "sunshine"),
        ("Dockerfile", "ENV MYSQL_ROOT_PASSWORD @", "sunshine"),
        ("ci.yml", '- run: echo "@" | docker login -u me --password-stdin', "sunshine"),
        ("a.sh", "echo @ | sudo -S reboot", "sunshine"),
        ("a.js", 'jwt.sign({ id: user.id, role }, "@", { expiresIn: "1h" })', "sunshine"),
        ("a.py", 'jwt.decode(\n    token,\n    "@",\n)', "sunshine"),
        ("a.js", "await bcrypt.hash('@', 10)", "sunshine"),
        ("a.ps1", 'ConvertTo-SecureString "@" -AsPlainText', "sunshine"),
        ("a.php", 'mysqli_connect($host, "root", "@", "shop");', "sunshine"),
        ("a.java", 'if ("@".equals(password)) {', "sunshine"),
        ("a.js", 'if (body.password !== "@") return;', "sunshine"),
        ("a.sh", "redis-cli -h db -a @ ping", "sunshine"),
        ("a.go", 'var jwtKey = []byte("@")', "Winter2026"),
        ("a.py", 'headers = {"Cookie": "@"}', "lang=en; id=" + Maker(7).text(30) + "123"),
        ("a.sh", "curl -b 'connect.sid=@' localhost", Maker(7).text(30) + "123"),
        ("a.py", 'TeleBot("@")', "123456789:AA" + Maker(7).text(33)),
        ("a.js", 'post("https://chat.test/api/webhooks/1234/@")', Maker(7).text(67) + "7"),
    ],
)
def test_a_password_that_a_person_chose_is_replaced_and_its_line_stays(scanner, name, line, value):
    assert cleaned(scanner, name, line.replace("@", value)) == line.replace("@", "[secret removed]")


@pytest.mark.parametrize(
    "form",
    [
        "passwords:\n  - {}\n  - {}\nuser: me2345678",
        'passwords = ["{}", "{}"]',
        'set(secret=None, pw={} , other="{}")',
        "| User | **Password** |\n|---|---|\n| a\\|b | `{}` |\n| c | {} |\n\nA | B\n-|-\nsome | more",
        "INSERT INTO a (id, note, `password`)\nVALUES (now(), 'it''s (a), b', '{}'),\n(2, '', '{}');",
        "API key | Use\r\n:-- | --\r\n{} | tests\r\n<yours> | none\r\n{} | live",
        "app:{}@tcp(db)/app jdbc:oracle:thin:scott/{}@db",
    ],
)
def test_each_password_of_a_list_a_table_or_a_connection_string_is_replaced(scanner, form):
    assert cleaned(scanner, "a.yml", form.format("Winter2026", "Summer2027")) == form.format(
        *["[secret removed]"] * 2
    )


@pytest.mark.parametrize(
    ("name", "line"),
    [
        ("a.py", 'password = os.environ["DB_PASSWORD"]'),
        ("a.js", 'jwt.sign({ role: "admin" }, secret, { algorithm: "HS256" })'),
        ("a.py", 'jwt.encode({"a": {"b": 1}, "role": "admin"}, key)'),
        ("a.php", 'mysqli_connect("localhost", "root", $password, "shop");'),
        ("a.sh", 'echo "$TOKEN" | docker login --password-stdin'),
        ("Dockerfile", "ENV DB_PASSWORD $GIVEN\nENV PASSWORD_FILE /run/secrets/db"),
        ("a.md", "| Option | Meaning |\n|---|---|\n| password | Asked at login |\n| user | Your name |"),
        ("a.js", 'if (typeof password !== "string") return;'),
        ("a.py", """run("INSERT INTO a (id, password) VALUES (1, :given), (2, '{word}')")"""),
        ("a.csv", "user,password_changed,token\nanna,yesterday,word"),
        ("a.py", "def login(password: str, token: Token = DEFAULT_TOKEN): ..."),
        ("a.py", 'if password == "": key = "content-type"'),
        ("a.py", 'TOKEN_URL = "https://id.example.com/oauth2/v2/token"'),
        ("a.py", 'HEADER = "-----BEGIN PRIVATE KEY-----"'),
        ("a.js", "Buffer.from(password, 'base64')"),
        ("a.ts", "const password = form.password1;"),
        ("a.yml", "password: ${{ secrets.DB_PASSWORD }}"),
        ("a.yml", 'api_key: "<your key>"'),
        ("a.yml", "password:\n  type: string\nsecrets:\n  - db_password\n"),
        ("a.yml", "A: ${DB_PASSWORD:-} ${DB_PASSWORD:?is needed} ${DB_PASSWORD:-$OTHER}"),
        ("a.yml", "secretName: tls-cert-2026\npassword_hasher: argon2id"),
        ("a.py", "if not password:\n    return\nlogin(password=password1)"),
        ("a.h", "#define EVP_PKEY_EC NID_X9_62_id_ecPublicKey"),
        ("a.json", '{"token": null,\n "commit": "3f786850e387550fdab836ed7e6dc881de23001b"}'),
        ("a.pm", "login(pass => $given->{pass});"),
        ("a.html", '<label for="password">Kennwort</label>'),
        ("a.sh", 'mysql -p"$PASSWORD" --port 3306; docker run -p 8080:8080 app; mysql -p database'),
        ("a.json", '{"password": "Password", "forgotPassword": "Forgot your password?"}'),
        ("locales/es/auth.json", '{"password": "Contraseña"}'),
    ],
)
def test_code_that_only_handles_secrets_is_left_alone(scanner, name, line):
    assert cleaned(scanner, name, line) == line


@pytest.mark.parametrize(
    ("name", "form"),
    [
        ("users.csv", 'note,password,role\n"a, ""b""\nc",{},admin\nd,"{}",guest\ne,,guest\n'),
        ("users.csv.bak", '\ufeff"Password";"User"\r\n{};anna\r\n{};bert'),
        ("users.tsv", "user\tdb_password\nanna\t{}\nbert\t{}\n"),
    ],
)
def test_a_csv_files_column_of_passwords_is_replaced_and_the_others_stay(scanner, name, form):
    assert cleaned(scanner, name, form.format("sunshine", "moon light")) == form.format(
        *["[secret removed]"] * 2
    )


@pytest.mark.parametrize("line", ['SIGNING_KEY = "@"', "AUTH_TOKEN=@"])
def test_a_very_long_secret_is_replaced_to_its_end_and_long_gaps_do_not_stall_the_scan(scanner, line):
    gaps = f"{'password>word' * 20_000}\npassword:{' ' * 50_000}\npassword = ({chr(10) * 50_000}"
    text = cleaned(scanner, "a.sh", gaps + line.replace("@", Maker(6).text(9000)))
    assert text == gaps + line.replace("@", "[secret removed]")


def test_a_secret_is_replaced_wherever_its_file_repeats_it_and_in_base64(scanner):
    make = Maker(1)
    password, token = make.text(11) + "7", "ghp_" + make.text(36)
    encoded = base64.b64encode(f"the token is {token}".encode()).decode()
    text = cleaned(scanner, "a.sh", f"PASSWORD={password}\nmysql -p{password}\necho {encoded}\n")
    assert text == "PASSWORD=[secret removed]\nmysql -p[secret removed]\necho [secret removed]\n"


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
@one_protocol
def test_a_change_near_or_in_a_private_key_sends_none_of_it(server, agy, project, ending):
    key, body = Maker(2).private_key(lines=30)
    other = Maker(3).private_key()[1][0]
    source = f'KEY = """{key}"""\n\nretries = 1\n'.replace("\n", ending)
    git(project, "init", "--quiet")
    git(project, "config", "core.autocrlf", "input")
    commit(project, {"near.py": source, "in.py": source})
    write(project, {"near.py": source.replace("= 1", "= 2"), "in.py": source.replace(body[15], other)})
    result = server.call(REVIEW, workingDir=project)
    assert "+retries = 2" in agy.heard()
    assert not any(line[:20] in agy.heard() for line in [*body, other])
    assert "near.py:1 (private-key)" in text_of(result)


@one_protocol
def test_a_secret_that_only_gits_filter_shows_is_replaced_too(server, agy, project):
    password = Maker(5).text(20, HEX)
    commit(project, {"a.ini": "old\n", ".gitattributes": "a.ini filter=upper\n"})
    git(project, "config", "filter.upper.clean", "sed s/phrase/password/")
    server.call(REVIEW, workingDir=write(project, {"a.ini": f"phrase = {password}\n"}))
    assert "+password = [secret removed]" in agy.heard()


@one_protocol
def test_a_secret_that_straddles_the_cut_of_a_long_file_is_not_half_sent(server, agy, project):
    token = "ghp_" + Maker(4).text(36)
    key, body = Maker(4).private_key(lines=400)
    write(project, {"token.txt": "x" * 1000 + f" {token}\n" + "y" * 100_000, "key.txt": key})
    assert sent(digest(server, project, maxBytesPerFile=1024)) == ["key.txt", "token.txt"]
    assert token[:12] not in agy.heard()
    assert not any(line[:8] in agy.heard() for line in body[:20])


def broken_scanner(user, source):
    user.env["PYTHONPATH"] = str(user.write(user.root / "site/kingfisher_sdk.py", source).parent)
    commit(user.cwd, {"a.py": "old"})
    write(user.cwd, {"a.py": "new"})


def test_the_scanners_set_up_blocks_no_other_call_and_its_failure_sends_nothing(user):
    begun, gate = user.root / "begun", user.root / "gate"
    waiting = f"open({str(begun)!r}, 'w')\nwhile not os.path.exists({str(gate)!r}): time.sleep(0.01)"
    failing = "def Rules(*args, **options): pass\nclass Scanner:\n def __init__(self, rules): pass"
    broken_scanner(
        user, f"import os, time\n{waiting}\n{failing}\n def scan(self, text): raise RuntimeError('no')"
    )
    with Server(user) as server:
        calls = [server.begin(DIGEST, question="?", paths=["."]) for _ in range(40)] + [server.begin(REVIEW)]
        eventually(begun.exists)
        assert server.text("ask-antigravity", prompt="Reply with exactly: meanwhile") == "meanwhile"
        gate.touch()
        assert all("nothing was sent" in text_of(call.result()) for call in calls)
    assert len(user.agy.messages) == 1
