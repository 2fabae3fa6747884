import base64
import json
import signal
import subprocess

import pytest

from support.agy import inline
from support.puppet_routes import Puppets
from support.user import BIN, eventually


def test_text_is_printed_as_it_arrives(user):
    with user.start("ask", inline("first words\n", {"hang": True})) as process:
        assert process.stdout.readline() == "first words\n"
        assert process.poll() is None
        process.terminate()


def test_the_terms_are_mentioned_on_the_first_call_only_and_not_with_a_key(user):
    saved = user.write(user.home / ".gemini/antigravity-cli/settings.json", '{"modelProvider": "gemini"}')
    assert user.run("ask", "hi").stderr == ""
    saved.unlink()
    first, second = (user.run("ask", "Reply with exactly: pong") for _ in range(2))
    assert first.stdout == second.stdout == "pong\n"
    assert "Google" in first.stderr
    assert second.stderr == ""


@pytest.mark.parametrize(
    "prompt", ["你好，世界 🌍", "/model please", "--help", "-x", 'a "b" \\n <c> $(d)\n e']
)
def test_a_prompt_reaches_agy_unchanged(user, prompt):
    user.run("ask", "--", prompt)
    assert prompt in user.agy.messages[0]["text"]
    assert prompt not in user.agy.sessions[0]["argv"]


def test_files_stdin_and_the_prompt_are_joined_in_that_order(user):
    (user.cwd / "a.md").write_text("```\ncode\n```\n")
    user.run("ask", "--file", "a.md", "why", "so?", stdin="piped 文\r\nmore")
    assert (
        'File "a.md":\n````\n```\ncode\n```\n````\n\npiped 文\r\nmore\n\nwhy so?'
        in user.agy.messages[0]["text"]
    )


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_file_and_a_schema_may_be_saved_as_windows_saves_them(user, encoding):
    (user.cwd / "~a.txt").write_text("笔记", encoding=encoding)
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    (user.cwd / "s.json").write_text(json.dumps(schema), encoding=encoding)
    done = user.run("ask", "--file", "~a.txt", "--schema", "s.json", inline({"structured": {"n": 4}}))
    assert json.loads(done.stdout) == {"n": 4}
    assert "```\n笔记\n```" in user.agy.messages[0]["text"]


@pytest.mark.parametrize(
    ("option", "content", "cause"),
    [
        ("--file", None, "cannot read input"),
        ("--file", "中文".encode("gbk"), "save it as UTF-8"),
        ("--file", b"x" * (32 * 2**20 + 1), "over the limit of 32 MiB"),
        ("--schema", b'{"type": }', "input:1:10"),
        ("--schema", b"[]", "a schema is a JSON object"),
        ("--schema", b'{"type": "objet"}', "not a valid JSON Schema"),
    ],
    ids=range(6),
)
def test_bad_input_is_refused_before_agy_starts(user, option, content, cause):
    if content:
        (user.cwd / "input").write_bytes(content)
    assert cause in user.run("ask", option, "input", "hi", status=1).stderr
    assert not user.agy.sessions


def test_nothing_to_ask_is_a_usage_error(user):
    assert "nothing to ask" in user.run("ask", stdin=" \n", status=2).stderr


def test_json_gives_one_object(user):
    done = user.run("ask", "-m", "antigravity-local/gemini-3.1-pro-low", "--format", "json", inline("hi"))
    answer = json.loads(done.stdout)
    usage = answer.pop("usage")
    assert answer.pop("conversation") in user.run("conversations").stdout
    source = {"route": "antigravity-local", "model": "gemini-3.1-pro-low"}
    assert answer == {"text": "hi\n", "reasoning": "", "finish": "stop", **source}
    assert list(usage) == ["inputTokens", "outputTokens", "reasoningTokens", "cacheReadTokens"]
    assert usage["inputTokens"] > usage["outputTokens"] > 0


def test_ndjson_gives_every_chunk(user):
    lines = user.run("ask", "--format", "ndjson", inline("hi")).stdout.splitlines()
    kinds = [json.loads(line)["type"] for line in lines]
    assert list(dict.fromkeys(kinds)) == ["block-start", "text-delta", "block-end", "usage", "finish"]


def test_a_failure_after_partial_text_exits_1_with_its_code(user):
    prompt = inline("some text", {"fail": "rate-limit"})
    done = user.run("ask", prompt, status=1)
    assert done.stdout == "some text\n"
    assert "error: RATE_LIMIT: " in done.stderr
    answer = json.loads(user.run("ask", "--format", "json", prompt, status=1).stdout)
    assert (answer["text"], answer["finish"]) == ("some text", "error")
    assert (answer["error"]["code"], answer["error"]["retryAfterMs"]) == ("RATE_LIMIT", 2000)


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_a_signal_ends_agy_and_its_children_even_when_repeated(user, number):
    user.agy.configure(hold_stdout=True, ignore_signals=True)
    with user.start("ask", "--format", "json", inline({"hang": True})) as process:
        eventually(lambda: user.agy.messages)
        process.send_signal(number)
        answer = json.loads(process.stdout.readline())
        process.send_signal(number)
        assert not user.agy.survivors(within=3)
        assert process.wait() == 128 + number
    assert (answer["finish"], answer["error"]["code"]) == ("aborted", "ABORTED")


def test_a_reader_that_leaves_ends_the_call_quietly(user):
    user.run("ask", "hi")
    user.agy.configure(token_delay=0.02)
    with user.start("ask", inline("word\n" * 5000)) as process:
        process.stdout.readline()
        process.stdout.close()
        assert (process.stderr.read(), process.wait()) == ("", 1)


def test_an_open_stdin_is_named_as_the_cause_of_the_wait(user):
    with user.start("ask", "hi", stdin=subprocess.PIPE) as process:
        assert "waiting for stdin" in process.stderr.readline()
        assert process.communicate()[0] == "OK\n"


@pytest.mark.parametrize("command", [["ask", "hi"], ["models"], ["quota"], ["doctor"]])
def test_without_agy_every_command_says_how_to_install_it(user, command):
    done = user.run(*command, status=1, env={"PATH": str(BIN)})
    assert "antigravity.google" in done.stdout + done.stderr


@pytest.fixture
def puppets(user, monkeypatch):
    return Puppets(user, monkeypatch)


def test_images_and_pdfs_are_known_by_their_bytes_and_keep_their_place(user, puppets):
    files = {
        "photo.txt": ("image/png", b"\x89PNG\r\n\x1a\n\x00\xff"),
        "a.JPG": ("image/jpeg", b"\xff\xd8\xff\xe0"),
        "b": ("image/webp", b"RIFF\n\x00\x00\x00WEBPVP8"),
        "c.pdf": ("application/pdf", b"%PDF-1.7\nonly ASCII"),
    }
    for name, (_, data) in files.items():
        (user.cwd / name).write_bytes(data)
    (user.cwd / "notes.png").write_text("text")
    user.run("ask", *(f"-f{user.cwd / name}" for name in files), "-f", "notes.png", "what?")
    *attachments, text = puppets.requests[0]["messages"][0]["content"]
    assert {each["name"]: each["url"] for each in attachments} == {
        name: f"data:{kind};base64,{base64.b64encode(data).decode()}" for name, (kind, data) in files.items()
    }
    assert text == {"text": 'File "notes.png":\n```\ntext\n```\n\nwhat?'}


def test_the_options_reach_the_route(user, puppets):
    user.run("ask", "-s", "Be brief.", "--temperature", "0", "--effort", "low", "hi")
    request = puppets.requests[0]
    assert [request[key] for key in ("system", "temperature", "effort", "caller")] == [
        "Be brief.",
        0,
        "low",
        "ask",
    ]
    assert "from 0 to 2" in user.run("ask", "--temperature", "nan", "hi", status=2).stderr


def test_reasoning_notices_and_a_plugins_print_stay_out_of_the_text(user, puppets):
    steps = [["think", "hmm"], "a", ["print", "noise"], ["think", " more"], "b"]
    puppets.set("one", steps=steps, notes=[["notice", "Mind this."], ["cold", "not this"]])
    done = user.run("ask", "hi")
    assert (done.stdout, done.stderr) == ("ab\n", "noise\nMind this.\n")
    answer = json.loads(user.run("ask", "--format", "json", "hi").stdout)
    assert (answer["text"], answer["reasoning"]) == ("ab", "hmm more")
    chunks = [*map(json.loads, user.run("ask", "--format", "ndjson", "hi").stdout.splitlines())]
    assert [chunk["text"] for chunk in chunks if chunk["type"] == "reasoning-delta"] == ["hmm", " more"]
    assert (chunks[-1]["type"], chunks[-1]["route"]) == ("finish", "one")


def test_a_file_gets_only_the_answer_that_agy_ended_with(user):
    prompt = inline("First try.\n", {"sleep": 0.2}, {"retried": "outage"}, "Second try.")
    with open(user.cwd / "answer", "w") as file, user.start("ask", prompt, stdout=file) as process:
        assert process.wait() == 0
    assert (user.cwd / "answer").read_text() == "Second try.\n"
