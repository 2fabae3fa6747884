"""Google's rule for personal plans: who is told, when, and how the sign-in is told apart."""

import os

import pytest

from harness_antigravity.agy.terms import KEY_COMMAND
from support.antigravity import asking, hosting, route_of

pytestmark = pytest.mark.anyio

SOURCE = "https://github.com/google-antigravity/antigravity-cli/issues/1493"


async def notices(caller, **settings):
    async with hosting(**settings) as host:
        notes = (await host.ask(asking("hi", caller=caller))).finish.notes
    return [note.text for note in notes if note.kind == "notice"]


async def test_the_first_result_of_each_front_end_states_the_rule(user):
    (notice,) = await notices("gateway:codex")
    assert all(words in notice for words in ("not permit", "automated", SOURCE, KEY_COMMAND))
    assert (await notices("gateway:aider"), await notices("dsh")) == ([], [notice])


async def test_the_rule_does_not_apply_to_a_key_or_to_cloud_credentials(user, monkeypatch):
    assert await notices("ask", settings={"modelProvider": "gemini"}) == []
    monkeypatch.setenv("AGY_ADC_AUTH", "true")
    assert await notices("ask") == []
    monkeypatch.delenv("AGY_ADC_AUTH")
    # agy ignores a key that its settings do not choose.
    monkeypatch.setenv("GEMINI_API_KEY", "unused")
    assert len(await notices("ask")) == 1


async def test_the_account_changes_with_the_sign_in_and_with_nothing_else(user, monkeypatch):
    async def account(**settings):
        async with hosting(**settings) as host:
            return route_of(host).account()

    seen = [await account()]
    assert await account(model="another") == seen[0]
    # To open this would wait for ever.
    (token := user.home / ".gemini/antigravity-cli/antigravity-oauth-token").parent.mkdir(parents=True)
    os.mkfifo(token)
    seen.append(await account())
    os.utime(token, (1, 1))
    seen.append(await account())
    for key in ("first-key", "second-key"):
        monkeypatch.setenv("GEMINI_API_KEY", key)
        seen.append(await account(settings={"modelProvider": "gemini"}))
    assert len(set(seen)) == 5
