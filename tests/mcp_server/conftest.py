import json
import os
from pathlib import Path

import pytest

from support.mcp_client import PROTOCOLS, Server
from support.user import User

# The scanner's rules take seconds to compile, so all the throwaway users share one cache.
os.environ.setdefault("KF_RULE_CACHE_DIR", str(Path.home() / ".cache" / "harness-tests"))
#: With Cloud credentials Google's rule for personal plans does not apply, so no result states it.
CLOUD = {"AGY_ADC_AUTH": "true"}


@pytest.fixture
def user(user):
    user.env |= CLOUD
    return user


@pytest.fixture(scope="session", params=PROTOCOLS, ids=PROTOCOLS.get)
def server(request, tmp_path_factory):
    """One server for each protocol, shared by the tests that need only a project of their own."""
    user = User(tmp_path_factory.mktemp("shared 用户"))
    user.env |= CLOUD
    rows = {"tools-antigravity": {"allowSkipPermissions": True}, "spent-quota": {"remember": False}}
    user.write(
        "cordis.patch.yml", json.dumps([{"id": row, "config": config} for row, config in rows.items()])
    )
    with Server(user, request.param) as server:
        yield server
    assert not user.agy.survivors(), "agy or a child of it outlived the server"


@pytest.fixture
def agy(server):
    """The shared simulator, with an empty journal of messages and its usual behaviour."""
    agy = server.user.agy
    seen = len(agy.messages)
    agy.received = lambda: agy.messages[seen:]
    agy.heard = lambda: "".join(message["text"] for message in agy.received())
    agy.launch = lambda: next(it for it in reversed(agy.starts) if it["pid"] == agy.messages[-1]["pid"])
    yield agy
    agy.configure(rules=[], hold_stdout=False, ignore_signals=False, token_delay=0, account="consumer")


@pytest.fixture
def project(tmp_path):
    folder = tmp_path.resolve() / "my 项目"
    folder.mkdir()
    return folder
