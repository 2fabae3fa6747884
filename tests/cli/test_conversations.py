import json
import os
import subprocess
import time

import pytest

from support.agy import inline
from support.puppet_routes import Puppets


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
    user.run("conversations", "delete", "--all")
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
