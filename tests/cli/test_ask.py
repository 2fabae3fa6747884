import json
import signal
import subprocess

import pytest

from support.agy import inline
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
