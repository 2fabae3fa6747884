import pytest

import harness
from support.puppet_routes import Puppets


@pytest.fixture
def puppets(user, monkeypatch):
    return Puppets(user, monkeypatch)


@pytest.fixture
def call():
    """One call on a host of its own, as a new process would make it. Gives the `Answer`, failed or not."""

    async def call(model="", prompt="hi", **options):
        request = harness.Request((harness.Message.user(prompt),), model=model, **options)
        async with harness.open_host() as host:
            return harness.Answer.of([chunk async for chunk in host.stream(request)])

    return call
