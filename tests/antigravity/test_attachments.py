"""Images and PDFs, which reach the model as private files."""

import asyncio
import hashlib
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from harness import Attachment, ErrorCode, Message, Request, Text
from support.agy import inline
from support.antigravity import READ, asking, conversations, error_of, flags, going_on, hosting, how, until
from support.gateway import Gateway

pytestmark = pytest.mark.anyio

PNG, OTHER_PNG = (b"\x89PNG\r\n\x1a\n" + bytes(range(256)) * size for size in (1, 2))
PDF = b"%PDF-1.7\n\xff\x00"
IMAGE = Attachment.of(PNG, "image/png", "../shot.png")


def showing(text, *attachments):
    return Request((Message("user", (Text(text), *attachments)),))


def seen(user):
    """The bytes of each file that the model opened."""
    known = {hashlib.sha256(data).hexdigest(): data for data in (PNG, OTHER_PNG, PDF)}
    return [known[event["sha256"]] for event in user.agy.events("seen")]


def copies(user):
    return [Path(event["path"]) for event in user.agy.events("seen")]


@pytest.mark.parametrize("text_only", [True, False])
async def test_images_and_pdfs_arrive_byte_for_byte_from_private_copies_that_then_go(user, text_only):
    go = user.root / "go"
    request = showing(inline({"wait_for": str(go)}, "seen"), IMAGE, Attachment.of(PDF, "application/pdf"))
    async with hosting(textOnly=text_only) as host:
        call = asyncio.create_task(host.ask(request))
        await until(lambda: len(copies(user)) == 2)
        assert all(each.stat().st_mode & 0o077 == 0 for path in copies(user) for each in (path, path.parent))
        go.touch()
        assert (await call).text == "seen\n"
        assert not copies(user)[0].parent.exists()
    assert seen(user) == [PNG, PDF]


async def test_the_copies_go_when_harness_is_killed(user):
    program = f"""
import asyncio
from harness import *
async def main():
    async with open_host() as host:
        await host.ask({showing(inline({"hang": True}), IMAGE)!r})
asyncio.run(main())
"""
    with subprocess.Popen([sys.executable, "-c", program]) as harness:
        try:
            (copy,) = await until(lambda: copies(user))
            assert copy.exists()
        finally:
            harness.kill()
    await until(lambda: not copy.exists())


async def test_a_conversation_has_no_tools_until_a_tools_result_brings_its_first_image(user):
    async with hosting() as host:
        first = await host.ask(
            request := asking(f"fact-1 {inline({'call': 'read', 'args': {'path': 'a'}})}", tools=(READ,))
        )
        result = Message("tool", (IMAGE, Text(inline({"recall": r"fact-\d"}))), first.tool_calls[0].id)
        second = await host.ask(
            request := replace(request, messages=(*request.messages, first.message, result))
        )
        await host.ask(going_on(request, second, "thanks"))
        await until(lambda: len(user.agy.alive()) == 1)
    assert "read_file(*)" in flags(user.agy.sessions[0])["settings"][0]["permissions"]["deny"]
    assert (second.text, seen(user), conversations(user)) == ("fact-1\n", [PNG], [0, 1, 1])
    assert "its first attachment" in how(second).text


async def test_another_image_is_another_history(user):
    other = showing("look", Attachment.of(OTHER_PNG, "image/png", IMAGE.name))
    async with hosting() as host:
        first = await host.ask(showing("look", IMAGE))
        await host.ask(going_on(other, first, "and now?"))
    assert (conversations(user), seen(user)) == ([0, 1], [PNG, OTHER_PNG])


async def test_an_earlier_image_can_be_opened_again_also_after_a_restart(user):
    async with hosting() as host:
        answer = await host.ask(request := showing("look", IMAGE))
        (copy,) = copies(user)
        again = inline({"tool": "read_file", "args": {"Path": str(copy)}}, "again")
        answer = await host.ask(request := going_on(request, answer, again))
    user.agy.when('moved to "(.*)"', {"open": rf"\1/{copy.name}"}, "moved")
    async with hosting() as host:
        await host.ask(going_on(request, answer, "once more"))
    assert (conversations(user), seen(user)) == ([0, 0, 0], [PNG] * 3)
    assert not any(path.exists() for path in copies(user))


async def test_the_folder_that_names_other_conversations_attachments_cannot_be_read(user):
    user.agy.when(r'path="(.*/attachments)/', {"open": r"\1"}, "x")
    async with hosting() as host:
        assert (await error_of(host, showing("look", IMAGE))).code == ErrorCode.TOOL_DENIED


async def test_the_hidden_files_of_the_home_folder_are_denied_by_rule(user):
    keys = user.write(user.home / ".ssh/id_rsa", "made-up").parent
    async with hosting() as host:
        await host.ask(showing("look", IMAGE))
    assert f"read_file({keys})" in flags(user.agy.sessions[-1])["settings"][0]["permissions"]["deny"]


async def test_any_other_read_stops_the_turn(user):
    secret = user.root / "secret.png"
    secret.write_bytes(OTHER_PNG)
    async with hosting() as host:
        error = await error_of(
            host, showing(inline({"tool": "read_file", "args": {"Path": str(secret)}}, "x"), IMAGE)
        )
    assert (error.code, seen(user)) == (ErrorCode.TOOL_DENIED, [PNG])


@pytest.mark.parametrize(
    ("attachment", "model", "reason"),
    [
        (IMAGE, "gpt-oss-120b-medium", "reads no images"),
        (Attachment("image", url="https://example.invalid/a.png"), "", "fetches no URL"),
        (Attachment.of(b"PK", "application/zip"), "", "application/zip"),
        (Attachment("image", url="data:image/png;base64,A"), "", "not valid base64"),
        (Attachment.of(b"", "image/png"), "", "empty"),
    ],
)
async def test_what_cannot_be_read_is_refused_from_a_user_and_told_of_in_a_result(
    user, attachment, model, reason
):
    async with hosting() as host:
        error = await error_of(host, replace(showing("look", attachment), model=model))
        assert (error.code, reason in error.message, user.agy.starts) == (ErrorCode.INVALID_REQUEST, True, [])
        first = await host.ask(
            request := asking(inline({"call": "read", "args": {"path": "a"}}), model=model, tools=(READ,))
        )
        result = Message("tool", (attachment,), first.tool_calls[0].id)
        await host.ask(replace(request, messages=(*request.messages, first.message, result)))
    assert (reason in user.agy.messages[1]["text"], conversations(user)) == (True, [0, 0])


def test_ask_sends_a_file_and_a_second_process_goes_on_from_it(user):
    (user.cwd / "shot.png").write_bytes(PNG)
    (user.cwd / "paper.pdf").write_bytes(PDF)
    user.run("ask", "--file", "shot.png", "What is this?")
    user.run("ask", "-c", "--file", "paper.pdf", "And this?")
    assert (seen(user), conversations(user)) == ([PNG, PDF], [0, 0])
    assert not any(path.exists() for path in copies(user))


def test_each_protocol_of_the_gateway_brings_an_image(user):
    source = {"type": "base64", "media_type": "image/png", "data": IMAGE.url.partition(",")[2]}
    bodies = {
        "/chat/completions": ("messages", {"type": "image_url", "image_url": {"url": IMAGE.url}}),
        "/messages": ("messages", {"type": "image", "source": source}),
        "/responses": ("input", {"type": "input_image", "image_url": IMAGE.url}),
    }
    with Gateway(user) as gateway:
        for path, (key, part) in bodies.items():
            body = {"model": "gemini-3.8-flash-low", key: [{"role": "user", "content": [part]}]}
            gateway.http.post(path, json=body).raise_for_status()
        assert seen(user) == [PNG] * 3
        assert not any(path.exists() for path in copies(user))
