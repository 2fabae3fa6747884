import json
import os
import subprocess
import time
from contextlib import ExitStack
from itertools import takewhile
from pathlib import Path

import pytest

from support.agy import inline
from support.puppet_routes import Puppets
from support.user import eventually


@pytest.fixture
def puppets(user, monkeypatch):
    return Puppets(user, monkeypatch)


@pytest.fixture
def folder(user):
    return user.config / "state/plugins/harness-terminal/conversations/default"


def ask(user, *words):
    """The id under which the conversation was saved."""
    return json.loads(user.run("ask", "--format", "json", *words).stdout)["conversation"]


def listed(user):
    return json.loads(user.run("conversations", "--json").stdout)


def questions(request):
    return [message["content"][-1]["text"] for message in request["messages"][::2]]


def test_a_new_process_sends_agy_only_the_new_message(user):
    user.run("ask", "-s", "Be brief.", "tok-1")
    assert user.run("ask", "-c", inline({"recall": "tok-[0-9]+"})).stdout == "tok-1\n"
    user.run("chat", "-c", stdin="and now?\n")
    first, *later = user.agy.messages
    assert [message["conversation"] for message in later] == [first["conversation"]] * 2
    assert not any("tok-1" in message["text"] for message in later)


def test_any_conversation_goes_on_with_its_settings_and_files(user, puppets):
    (user.cwd / "a.gif").write_bytes(b"GIF89a\xff")
    first = ask(user, "-m", "two/x", "-s", "Be brief.", "--temperature", "0.5", "-f", "a.gif", "one \udcff")
    ask(user, "other")
    assert ask(user, "--conversation", first, "two") == ask(user, "-c", "-s", "", "three") == first
    opening, _, second, third = puppets.requests
    assert [second[key] for key in ("route", "model", "system", "temperature")] == [
        "two",
        "x",
        "Be brief.",
        0.5,
    ]
    assert (third["system"], questions(third)) == ("", ["one \udcff", "two", "three"])
    assert third["messages"][0] == opening["messages"][0]


def test_a_history_does_not_follow_a_new_default_or_a_removed_alias_to_another_route(user, puppets):
    puppets.mount("one", "two", aliases={"models": {"mine": "two/x"}})
    by_default, by_alias = ask(user, "a"), ask(user, "-m", "mine", "b")
    puppets.mount("three", "one", "two")
    for conversation in (by_default, by_alias):
        ask(user, "--conversation", conversation, "more")
    assert puppets.asked == ["one", "two", "one", "two"]


def test_a_history_does_not_move_to_a_new_default_that_only_falls_back_on_its_model(user, puppets):
    ask(user, "a")
    aliases = {"models": {"smart": ["two/x", "one"]}}
    puppets.mount("one", "two", aliases=aliases, default_model={"model": "smart"})
    ask(user, "-c", "b")
    ask(user, "-c", "-m", "smart", "c")
    assert puppets.asked == ["one", "one", "two"]


def test_an_open_chat_does_not_follow_a_new_default(user, puppets):
    with user.start("chat", stdin=subprocess.PIPE) as chat:

        def send(line):
            print(line, file=chat.stdin, flush=True)
            return chat.stdout.readline()

        def has_reloaded():
            print("/model\n/usage", file=chat.stdin, flush=True)
            lines = [*takewhile(lambda line: not line.startswith("this chat"), chat.stdout)]
            return any(line.startswith("three/") for line in lines)

        assert send("a") == "one:\n"
        puppets.mount("three", "one")
        eventually(has_reloaded)
        assert (send("b"), send("/model three\nc")) == ("one:\n", "three:\n")
        assert chat.communicate()[1].count("Using three.") == 1  # only after the user chose it


@pytest.mark.parametrize("command", [["ask", "new"], ["chat"]])
def test_an_older_conversation_does_not_stand_in_for_one_that_got_no_answer(user, puppets, command):
    older = ask(user, "private")
    puppets.set("one", steps=[["fail", "SERVER"]])
    user.run(*command, stdin="new", status=1)
    assert f"--conversation {older}" in user.run("ask", "-c", "-m", "two", "again", status=1).stderr
    assert "two" not in puppets.asked
    user.run("ask", "--conversation", older, "fails", status=1)
    assert ask(user, "--conversation", older, "-m", "two", "b") == older
    user.run("ask", "-c", "-m", "one", "fails", status=1)
    assert ask(user, "-c", "c") == older
    assert questions(puppets.requests[-1]) == ["private", "b", "c"]


def test_an_answer_whose_reader_has_left_is_saved(user, puppets):
    with user.start("ask", stdin=subprocess.PIPE) as process:
        process.stdout.close()
        process.stdin.write("a")
    ask(user, "-c", "b")
    assert questions(puppets.requests[-1]) == ["a", "b"]


def test_they_are_listed_shown_and_deleted(user, puppets, folder):
    puppets.set("one", steps=[["think", "hmm"], "**Yes.**"])
    first, second = ask(user, "-s", "Be brief.", "first?"), ask(user, "second?")
    assert [(it["id"], it["title"]) for it in listed(user)] == [(second, "second?"), (first, "first?")]
    assert user.run("conversations", "show", first).stdout == (
        f"# Conversation {first}\n\n## System\n\nBe brief.\n\n## User\n\nfirst?\n\n"
        "## Assistant\n\n> hmm\n\n**Yes.**\n"
    )
    assert {path.stat().st_mode & 0o077 for path in (folder, *folder.iterdir())} == {0}
    user.run("conversations", "delete", first, f"../default/{second}", status=1)
    user.run("conversations", "delete", second)
    assert [it["id"] for it in listed(user)] == [first]
    typed = user.write("state/chat-history", "+first?\n")
    user.run("conversations", "delete", "--all")
    assert not typed.exists()
    assert "no conversation is saved" in user.run("ask", "-c", "hi", status=1).stderr


def test_no_save_and_the_setting_keep_nothing(user, puppets):
    assert ask(user, "--no-save", "SECRET") is None
    puppets.mount("one", terminal_commands={"saveConversations": False})
    user.run("chat", stdin="SECRET\n")
    assert [request["one_off"] for request in puppets.requests] == [True, False]
    assert not any(b"SECRET" in file.read_bytes() for file in user.config.rglob("*") if file.is_file())


def test_two_processes_that_go_on_from_one_conversation_lose_nothing(user, puppets):
    first = ask(user, "a")
    with user.start("chat", "-c", stdin=subprocess.PIPE) as chat:
        assert first in chat.stderr.readline()
        ask(user, "-c", "from ask")
        assert "has gone on elsewhere" in chat.communicate("from chat\n")[1]
    shown = [user.run("conversations", "show", it["id"]).stdout for it in listed(user)]
    assert [("from ask" in text, "from chat" in text) for text in shown] == [(False, True), (True, False)]


def test_processes_that_save_one_conversation_at_the_same_moment_lose_nothing(user, puppets):
    first = ask(user, "a")
    slow_disk = "import os, time\nos.fsync = lambda descriptor: time.sleep(0.3)\n"
    user.write(Path(user.env["PYTHONPATH"], "sitecustomize.py"), slow_disk)
    with ExitStack() as stack:
        chats = [stack.enter_context(user.start("chat", "-c", stdin=subprocess.PIPE)) for _ in range(2)]
        assert all(first in chat.stderr.readline() for chat in chats)
        for chat in chats:
            chat.stdin.write("more")
            chat.stdin.close()
        assert [chat.wait() for chat in chats] == [0, 0]
    assert [it["messages"] for it in listed(user)] == [4, 4]


def test_one_past_the_retention_is_deleted(user, puppets, folder):
    old, recent = ask(user, "old"), ask(user, "recent")
    for name, days in ((f"{old}.jsonl", 91), (f"{recent}.jsonl", 89), (".swept", 2)):
        os.utime(folder / name, (time.time() - days * 86400,) * 2)
    new = ask(user, "new")
    assert {file.stem for file in folder.glob("*.jsonl")} == {recent, new}


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda text: text.rstrip().rpartition("\n")[0], "is damaged"),
        (lambda text: text.replace('"format": 1', '"format": 2'), "newer release"),
    ],
)
def test_a_file_that_cannot_be_read_is_named_and_nothing_is_sent(user, puppets, folder, spoil, words):
    file = folder / f"{ask(user, 'a')}.jsonl"
    file.write_text(spoil(file.read_text()))
    assert words in user.run("ask", "-c", "b", status=1).stderr
    assert len(puppets.requests) == 1
