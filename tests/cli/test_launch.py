"""`harness launch`, with a small client that a patch adds. tests/clients has the real ones."""

import json
import signal
import sys

import pexpect
import psutil
import pytest

from support.user import BIN, eventually

CLIENT = """
import json, os, signal, subprocess, sys, time, urllib.request

url, model, *words = sys.argv[1:]
if "wait" in words:
    if "stubborn" in words:
        signal.signal(signal.SIGTERM, signal.SIG_IGN)
    signal.signal(signal.SIGINT, lambda *_: daemon.kill() or sys.exit(42))
    daemon = subprocess.Popen(["sleep", "300"], start_new_session=True, stdout=-3, stderr=-3)
    print(daemon.pid, os.getpid(), flush=True)
    time.sleep(300)
body = {"model": model, "messages": [{"role": "user", "content": "Reply with exactly: pong"}]}
headers = {"authorization": "Bearer " + os.environ["TOY_KEY"], "content-type": "application/json"}
request = urllib.request.Request(url + "/v1/chat/completions", json.dumps(body).encode(), headers)
answer = json.load(urllib.request.urlopen(request))["choices"][0]["message"]["content"]
seen = {name: os.environ.get(name) for name in ("TOY_JSON", "TOY_OLD")}
file = os.environ["TOY_FILE"]
seen |= {"answer": answer, "model": model, "words": words, "file": [file, open(file).read()]}
print(json.dumps(seen))
sys.exit(5)
"""


@pytest.fixture
def toy(user):
    """Adds the client `toy`, and gives a function that changes its description."""

    def toy(**changes):
        client = {
            "command": sys.executable,
            "args": [str(user.write(user.root / "toy.py", CLIENT)), "{url}", "{model}"],
            "env": {"TOY_KEY": "{key}", "TOY_FILE": "{folder}/toy.toml"},
            "unset": ["TOY_OLD"],
            "jsonEnv": {"TOY_JSON": {"models": {"{model}": {"context": "{window}"}}}},
            "files": {"toy.toml": "model = {model:json}"},
        }
        user.configure("client-launcher", clients={"toy": client | changes})

    toy()
    return toy


def test_the_client_gets_its_settings_and_its_status_is_ours(user, toy):
    user.env["AGY_ADC_AUTH"] = "true"  # Cloud credentials, to which Google's rule does not apply
    env = {"TOY_OLD": "x", "TOY_JSON": '{"ask": true}', "http_proxy": "http://127.0.0.1:9"}
    words = ["-m", "{key}", "--", "--profile", ""]
    done = user.run("launch", "toy", "-m", "gemini-3.8-flash-low", "--", *words, status=5, env=env)
    seen, model = json.loads(done.stdout), "antigravity-local/gemini-3.8-flash-low"
    assert (seen["answer"].strip(), seen["model"], seen["words"], done.stderr) == ("pong", model, words, "")
    settings = json.loads(seen["TOY_JSON"])
    assert (settings["ask"], seen["TOY_OLD"]) == (True, None)
    windows = {each["id"]: each["contextWindow"] for each in json.loads(user.run("models", "--json").stdout)}
    assert settings["models"][model]["context"] == windows["gemini-3.8-flash-low"]
    file, text = seen["file"]
    assert (text, (user.root / file).exists()) == (f'model = "{model}"', False)


def test_a_personal_sign_in_needs_a_yes_or_the_flag(user, toy):
    refused = user.run("launch", "toy", status=1)
    assert "not permit" in refused.stderr
    assert "--accept-terms" in refused.stderr
    assert (refused.stdout, user.agy.sessions) == ("", [])
    assert "pong" in user.run("launch", "toy", "--accept-terms", status=5).stdout
    for answer, ending in (("n", "nothing was started"), ("y", "pong")):
        terminal = pexpect.spawn(str(BIN / "harness"), ["launch", "toy"], env=user.env, timeout=60)
        terminal.expect_exact("[y/N]")
        terminal.sendline(answer)
        terminal.expect(ending)
        terminal.expect(pexpect.EOF)
    assert "not permit" not in user.run("launch", "toy", status=5).stderr


@pytest.mark.parametrize(
    ("number", "status", "how"),
    [(signal.SIGINT, 42, "wait"), (signal.SIGTERM, 143, "wait"), (signal.SIGHUP, 129, "stubborn")],
)
def test_a_signal_reaches_the_client_and_nothing_is_left(user, toy, number, status, how):
    with user.start("launch", "toy", "--accept-terms", "--", "wait", how) as process:
        started = [psutil.Process(int(pid)) for pid in process.stdout.readline().split()]
        eventually(lambda: user.agy.sessions)  # ready before any request
        process.send_signal(number)
        assert process.wait(30) == status
    eventually(lambda: all(not each.is_running() or each.status() == "zombie" for each in started))


@pytest.mark.parametrize(
    ("words", "changes", "said"),
    [
        (["claude"], {}, "npm install -g @anthropic-ai/claude-code"),
        (["cloud"], {}, "claude, codex, opencode, pi, toy"),
        (["toy", "--accept-terms"], {"args": ["--key={key}"]}, "only in `env`"),
    ],
)
def test_what_cannot_start_says_why(user, toy, words, changes, said):
    toy(**changes)
    assert said in user.run("launch", *words, status=1, env={"PATH": str(user.agy.command.parent)}).stderr
