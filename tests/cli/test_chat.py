import pexpect
import pytest

from support.agy import inline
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
