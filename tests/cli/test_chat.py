import subprocess

import pexpect
import pytest

from support.agy import inline
from support.puppet_routes import Puppets
from support.user import BIN, eventually


@pytest.fixture
def terminal(user):
    """Runs `harness` on a real pseudo-terminal."""
    children = []

    def spawn(*args, **env):
        env = user.env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"} | env
        children.append(pexpect.spawn(str(BIN / "harness"), list(args), env=env, encoding="utf-8"))
        return children[-1]

    yield spawn
    for child in children:
        child.close(force=True)


@pytest.fixture
def puppets(user, monkeypatch):
    return Puppets(user, monkeypatch)


def await_prompt(chat):
    chat.expect_exact("\x1b[?2004h")  # the line editor turns bracketed paste on


def test_a_conversation_stays_in_one_agy_until_new(user):
    recall = inline({"recall": "tok-[0-9]+"})
    done = user.run("chat", stdin=f"tok-1\n{recall}\n/usage\n/new\n\ntok-2 {recall}\n")
    first, second, last_usage, total_usage, third = done.stdout.splitlines()
    assert (first, second, third) == ("OK", "tok-1", "tok-2")
    assert last_usage.startswith("last answer: ")
    assert total_usage.startswith("this chat: ")
    pids = [message["pid"] for message in user.agy.messages]
    assert pids[0] == pids[1] != pids[2]


def test_another_model_gets_the_history(user):
    lines = f"tok-1\n/model gemini-3.1-pro-low\n{inline({'recall': 'tok-[0-9]+'})}\n"
    assert user.run("chat", stdin=lines).stdout.splitlines() == ["OK", "tok-1"]
    argv = next(start["argv"] for start in user.agy.starts if start["pid"] == user.agy.messages[-1]["pid"])
    assert "gemini-3.1-pro-low" in " ".join(argv)


def test_a_failed_message_is_reported_and_the_chat_goes_on(user):
    done = user.run("chat", stdin=f"{inline({'fail': 'outage'})}\n/etc/hosts is what?\n", status=1)
    assert "error: SERVER" in done.stderr
    assert done.stdout == "OK\n"


def test_ctrl_c_stops_the_answer_and_not_the_chat(user, terminal):
    user.agy.when("second line$|second line\n(?!.*again)", "An unending tale\n\n", {"hang": True}, times=1)
    chat = terminal("chat")
    await_prompt(chat)
    chat.send("first line\x1b\rsecond line\r")
    chat.expect("An unending tale")
    chat.sendintr()
    chat.expect_exact("(stopped)")
    await_prompt(chat)
    chat.send("\x1b[A")  # the history gives both lines back
    chat.expect("first line")
    chat.send(" again\r")
    eventually(lambda: len(user.agy.messages) == 2)
    await_prompt(chat)
    chat.sendeof()
    chat.expect(pexpect.EOF)
    assert chat.wait() == 0
    assert "first line\nsecond line" in user.agy.messages[0]["text"]
    assert "An unending tale" in user.agy.messages[1]["text"]
    assert (user.config / "state" / "chat-history").stat().st_mode & 0o077 == 0


def test_a_terminal_gets_markdown_with_nothing_dropped_and_nothing_executed(user, terminal):
    user.agy.when("show", "**bold** List<T>\n\n<div>kept</div>\n\n[1]: source\n\n\x1b]0;title\x07end")
    screen = terminal("ask", "show").read()
    assert "\x1b[1mbold" in screen
    assert "List<T>" in screen
    assert "<div>kept</div>" in screen
    assert "[1]: source" in screen
    assert "\x1b]0;" not in screen


def test_no_color_is_honoured(user, terminal):
    user.agy.when("show", "`code`")
    assert "36" in terminal("ask", "show").read()
    assert "36" not in terminal("ask", "show", NO_COLOR="1").read()


def texts(request):
    return ["".join(block.get("text", "") for block in each["content"]) for each in request["messages"]]


def test_what_is_no_command_or_no_model_is_refused_and_changes_nothing(user):
    lines = ["/save x.md", "/Model", "/new now", "/model nosuch", "/model nosuch-high", "/model gone/x"]
    lines += ["/effort hihg", "/file nothing", "/retry"]
    done = user.run("chat", stdin="\n".join([*lines, "//tmp is full"]), status=1)
    assert done.stderr.count("error: ") == len(lines)
    assert "ready" not in done.stderr
    (message,) = user.agy.messages
    assert (done.stdout, "/tmp is full" in message["text"], "//tmp" in message["text"]) == (
        "OK\n",
        True,
        False,
    )


def test_a_chat_starts_on_an_unlisted_model_only_if_its_route_is_named(user, puppets):
    puppets.set("two", models={"big": {}, "llama3:latest": {}}, known=False)
    assert "chat -m one/nosuch" in user.run("chat", "-m", "nosuch", stdin="hi", status=1).stderr
    assert not puppets.asked
    answers = [user.run("chat", "-m", name, stdin="hi").stdout for name in ("one/nosuch", "big", "llama3")]
    assert answers == ["one:nosuch\n", "two:big\n", "two:llama3\n"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_a_piped_line_in_another_encoding_is_not_sent_garbled(user, puppets, encoding):
    with user.start("chat", stdin=subprocess.PIPE, encoding=None) as chat:
        assert b"not UTF-8" in chat.communicate("café\n".encode(encoding))[1]
    assert (chat.returncode, puppets.asked) == (1, [])


def test_on_a_terminal_ask_says_which_conversation_it_goes_on_from(user, puppets, terminal):
    user.run("ask", "From another \x1b[2Jterminal")
    assert ": From another [2Jterminal" in terminal("ask", "-c", "hi").read()
    assert user.run("ask", "-c", "hi").stderr == ""


def test_a_model_is_taken_by_its_label_or_without_its_level(user):
    lines = "/model Gemini 3.1 Pro (High)\n/model gemini-3.1-pro\n/effort low\n/effort medium\n"
    done = user.run("chat", stdin=lines, status=1)
    assert done.stderr.count("Using antigravity-local/") == 2
    assert (
        "The effort is low.\nerror: gemini-3.1-pro has no effort medium. It takes: low, high." in done.stderr
    )


def test_model_finds_aliases_and_the_models_of_any_route(user, puppets):
    puppets.mount("one", "two", aliases={"models": {"smart": ["one/x", "two/big"]}})
    puppets.set("two", models={"big": {}}, known=False)
    done = user.run("chat", stdin="/model big\nhi\n/model smart\nhi\nhi\n/model\n")
    assert done.stdout.split()[:4] == ["two:big", "one:x", "one:x", "smart"]
    assert done.stderr.count("Answered by one/x.") == 1


def test_commands_shape_the_next_request(user, puppets):
    (user.cwd / "my notes.md").write_text("note")
    lines = [
        "/system Be brief.",
        "/effort high",
        "/file 'my notes.md'",
        "one",
        "/system -",
        "/effort -",
        "two",
    ]
    user.run("chat", stdin="\n".join(lines))
    first, second = puppets.requests
    assert (first["system"], first["effort"], first["caller"]) == ("Be brief.", "high", "chat")
    assert (second["system"], second["effort"]) == ("", "")
    assert texts(second) == ['File "my notes.md":\n```\nnote\n```\n\none', "one:", "two"]


def test_retry_replaces_the_last_answer_or_sends_a_failed_message_again(user, puppets):
    puppets.set("two", steps=[["fail", "AUTH"]])
    user.run("chat", stdin="a\n/retry\n/model two\nb\n/model one\n/retry\nc\n", status=1)
    retried = ["a", "one:", "b"]
    assert [*map(texts, puppets.requests)] == [["a"], ["a"], retried, retried, [*retried, "one:", "c"]]


def test_reasoning_is_shown_apart_and_goes_back_to_the_route(user, puppets, terminal):
    puppets.set("one", steps=[["think", "I wonder\x1b]0;", "signature"], "The answer"])
    screen = terminal("ask", "hi").read()
    assert screen.index("\x1b[2mI wonder]0;") < screen.index("The answer")
    user.run("chat", "-c", stdin="more\nand more\n")
    answers = puppets.requests[-1]["messages"][1::2]
    assert [answer["content"][0] for answer in answers] == [
        {"text": "I wonder\x1b]0;", "data": "signature"}
    ] * 2


def test_a_plugins_print_does_not_reach_a_terminal_that_has_only_stdout(user, puppets):
    puppets.set("one", steps=["first ", ["print", "noise"], "second"])
    env = user.env | {"TERM": "xterm", "PROMPT_TOOLKIT_NO_CPR": "1"}
    with pexpect.spawn("sh", ["-c", "harness chat --no-save 2>errors"], env=env, encoding="utf-8") as chat:
        await_prompt(chat)
        chat.send("hi\r")
        chat.expect("first second")
        screen = chat.before
        await_prompt(chat)
        screen += chat.before
        chat.sendeof()
        screen += chat.read()
    assert ("noise" in screen, "noise" in (user.cwd / "errors").read_text()) == (False, True)
    assert not (user.config / "state" / "chat-history").exists()
