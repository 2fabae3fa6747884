"""The recorded sessions of real clients, sent as they were."""

import json

import pytest

from support.gateway import Gateway
from support.scripted_route import Scripted
from support.user import User, shared_data

TRACES = shared_data("data/client-traces")


def requests_of(name):
    trace = json.loads((TRACES / f"{name}.json").read_text(encoding="utf-8"))

    def expanded(value):
        if isinstance(value, dict) and "$blob" in value:
            return expanded(trace["blobs"][value["$blob"]])
        if isinstance(value, dict):
            return {key: expanded(each) for key, each in value.items()}
        return [expanded(each) for each in value] if isinstance(value, list) else value

    return expanded(trace["requests"])


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("traces"))
    Scripted(user)
    with Gateway(user) as gateway:
        yield gateway


@pytest.mark.parametrize(
    ("name", "searches"), [("claude-headless", 1), ("codex", 0), ("opencode-tui", 0), ("aider", 0)]
)
def test_every_request_is_answered_but_a_search_by_anthropics_servers(gateway, name, searches):
    refusals = []
    for request in requests_of(name):
        headers = {
            key: value for key, value in request["headers"].items() if key not in ("host", "content-length")
        }
        path = request["path"].removeprefix("/v1")
        response = gateway.http.request(request["method"], path, json=request["body"], headers=headers)
        if response.status_code != 200:
            refusals.append(response.text)
        elif "count_tokens" not in path:
            assert "hello world" in response.text
    assert ["holds only web_search" in refusal for refusal in refusals] == [True] * searches, refusals
