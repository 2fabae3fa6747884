"""The real dsh, through the shim, on `llm-openai` and a loopback server."""

import base64
import json

import pytest

from support.dsh import NO_TITLE, Dsh, png
from support.openai_server import OpenAIServer, delta
from support.user import REPOSITORY

pytestmark = pytest.mark.real_dsh

SIGNED = {"type": "reasoning.encrypted", "data": "SIGNED"}


@pytest.fixture
def server():
    with OpenAIServer() as server:
        inputs = {"input_modalities": ["text", "image", "file"]}
        server.about = {"tiny": {"context_length": 90_000, "architecture": inputs}}
        yield server


@pytest.fixture
def dsh(user, server):
    user.run("plugin", "add", REPOSITORY / "bundle/llm-openai")
    patches = [
        {"id": "llm-openai", "config": {"baseURL": server.url}},
        {"id": "aliases", "config": {"models": {"smart": ["openai/org/large", "openai/tiny"]}}},
    ]
    user.write("cordis.patch.yml", json.dumps(patches))
    dsh = Dsh(user)
    dsh.connect("--row", "llm-openai")
    return dsh


def data_url(media_type, data):
    return f"data:{media_type};base64,{base64.b64encode(data).decode()}"


def test_an_alias_falls_back_and_signed_reasoning_returns_without_the_notice(user, dsh, server):
    (user.cwd / "a.png").write_bytes(png())
    call = {"id": "1", "function": {"name": "read_image", "arguments": '{"file_path": "a.png"}'}}
    server.refuse(503, {"error": "down"})
    server.send(
        delta(reasoning_content="I should look."),
        delta(content="Looking."),
        delta("tool_calls", reasoning_details=[SIGNED], tool_calls=[call]),
    )
    server.say("Red.")
    done = dsh.run("What colour?", model="openai/smart", patches=[NO_TITLE])
    assert done.stdout == "Red.\n"
    assert "I should look." in done.stderr
    assert "Notice from harness: Answered by openai/tiny" in done.stderr
    messages = server.requests[-1]["messages"]
    [turn] = (message for message in messages if message["role"] == "assistant")
    assert (turn["reasoning_content"], turn["reasoning_details"]) == ("I should look.", [SIGNED])
    assert data_url("image/png", png()) in str(messages)
    assert "Answered by" not in str(messages)


def test_a_users_image_and_pdf_arrive_byte_for_byte_and_the_picker_knows_windows_and_aliases(dsh, server):
    pdf = b"%PDF-1.4\n" + bytes(range(256)) * 600
    found = dsh.probe(
        f"""
        const info = await ctx.llm.resolveModelInfo('openai', 'tiny')
        const [png, pdf] = ['{png().hex()}', '{pdf.hex()}'].map(text => Buffer.from(text, 'hex'))
        const image = await ctx.attachments.saveImage({{ data: png, mediaType: 'image/png' }})
        const file = async name =>
          ({{ type: 'file', attachment: await ctx.attachments.saveFile({{ data: pdf, name }}) }})
        await say([{{ type: 'image', attachment: image }}, await file('报告.PDF'), await file('notes.bin')])
        return {{ info, listed: (await ctx.llm.listModels('openai')).map(model => model.id) }}
        """,
        "openai/tiny",
    )
    assert (found["info"]["context"], found["info"]["inputModalities"]) == (
        {"contextWindow": 90_000},
        ["text", "image"],
    )
    assert found["listed"] == ["tiny", "org/large", "smart"]
    image, _, other, file = server.requests[0]["messages"][0]["content"]
    assert image["image_url"]["url"] == data_url("image/png", png())
    assert file["file"] == {"filename": "报告.PDF", "file_data": data_url("application/pdf", pdf)}
    assert "notes.bin" in other["text"]
