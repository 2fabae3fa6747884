"""Characters that agy would delete reach the model, and come back where it copies them."""

import json
import unicodedata

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness_antigravity.agy.call import Call
from harness_antigravity.agy.invisible import Restorer, escape, restore
from harness_antigravity.agy.launch import Containment, Launch
from support.agy import inline
from support.antigravity import READ, asking, conversations, going_on, hosting, route_of

pytestmark = pytest.mark.anyio

TEXT = "می\u200cخواهم 👩\u200d💻 +\u200b \x1b[0m \ue000 \ufffd \U000e0041 ⟦U+200B⟧"
_PIECES = st.sampled_from(["⟦", "U+", "200B", "27E6", "0041", "10FFFF", "⟧", "\u200b", "\ud83d"])


@settings(max_examples=500)
@given(st.lists(_PIECES | st.text(max_size=2)).map("".join))
def test_any_text_is_sent_without_a_character_that_agy_drops_and_is_restored_in_any_pieces(text):
    sent, restorer = escape(text), Restorer()
    assert not [
        it for it in sent if unicodedata.category(it) in ("Cc", "Cf", "Co", "Cn") and it not in "\t\n\r"
    ]
    assert restore(sent) == "".join(map(restorer.feed, sent)) + restorer.flush() == text


async def test_an_answer_and_a_call_that_copy_the_text_carry_its_characters(user):
    user.agy.configure(delta_chars=3)
    user.agy.when(
        "COPY (.*)",
        {"expand": r"\1"},
        {"call": "read", "json": r'{"name": "read", "arguments": {"path": "\1"}}'},
    )
    async with hosting() as host:
        answer = await host.ask(request := asking(f"COPY {TEXT}", tools=(READ,)))
        await host.ask(going_on(request, answer, "plain text"))
    assert (answer.text, json.loads(answer.tool_calls[0].arguments)) == (TEXT, {"path": TEXT})
    assert ["U+XXXX" in message["text"] for message in user.agy.messages] == [True, False]
    assert conversations(user) == [0, 0]


async def test_a_direct_call_with_a_schema_gets_them_back_too(user):
    steps = inline({"structured": {"quote": escape(TEXT)}})
    async with hosting() as host:
        launch = Launch(Containment.TEXT_ONLY, schema='{"type": "object"}')
        outcome = await route_of(host).agy.outcome(Call(launch, TEXT + steps, 20_000))
    assert outcome.structured == json.loads(outcome.text) == {"quote": TEXT}


async def test_an_escape_that_an_agent_copies_into_a_file_becomes_its_character(user):
    file, word = user.cwd / "fa.txt", "می\u200cخواهم"
    file.write_bytes("⟦U+200B⟧ is its own text\r\n".encode())
    content = f"{file.read_bytes().decode()}{escape(word)}"
    user.agy.when("", {"tool": "write_file", "args": {"Path": str(file), "CodeContent": content}}, "done")
    async with hosting() as host:
        await route_of(host).agy.outcome(
            Call(Launch(Containment.EDITS, str(user.cwd)), f"Add {word}", 20_000)
        )
    assert file.read_bytes().decode() == f"⟦U+200B⟧ is its own text\r\n{word}"


async def test_a_lookalike_stays_text_where_the_model_was_sent_no_escape(user):
    user.agy.when("", "The file has ⟦U+200B⟧.")
    async with hosting() as host:
        assert (await host.ask("Quote the file.")).text == "The file has ⟦U+200B⟧.\n"
