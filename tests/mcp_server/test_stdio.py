"""The server's process and its stdio: what it writes, malformed lines, and how it ends."""

import json
import signal
import subprocess

import pytest
from mcp.shared.exceptions import MCPError

from support.agy import inline
from support.mcp_client import Server
from support.user import eventually

INITIALIZE = {
    "jsonrpc": "2.0",
    "id": 1,
    "method": "initialize",
    "params": {
        "protocolVersion": "2025-06-18",
        "capabilities": {},
        "clientInfo": {"name": "t", "version": "1"},
    },
}
INITIALIZED = {"jsonrpc": "2.0", "method": "notifications/initialized"}


def test_stdout_holds_only_the_protocol_and_sigterm_ends_the_server_and_its_agy(user):
    secret = "a private prompt"
    call = {"name": "ask-antigravity", "arguments": {"prompt": secret + inline({"hang": True})}}
    lines = [
        INITIALIZE,
        INITIALIZED,
        {"jsonrpc": "2.0", "id": 2, "method": "logging/setLevel", "params": {"level": "debug"}},
        {"jsonrpc": "2.0", "id": 3, "method": "tools/call", "params": call},
    ]
    with user.start("--verbose", "mcp", stdin=subprocess.PIPE) as process:
        send(process, *lines)
        eventually(lambda: user.agy.messages)
        process.send_signal(signal.SIGTERM)
        assert process.wait(10) == 128 + signal.SIGTERM
        out, err = process.stdout.read(), process.stderr.read()
    assert [json.loads(line)["id"] for line in out.splitlines()][:2] == [1, 2]
    assert secret not in err + json.dumps(user.agy.starts)


def send(process, *messages):
    lines = (message if isinstance(message, str) else json.dumps(message) for message in messages)
    process.stdin.write("".join(f"{line}\n" for line in lines))
    process.stdin.flush()


def call_of(tool, **arguments):
    return {
        "jsonrpc": "2.0",
        "id": 2,
        "method": "tools/call",
        "params": {"name": tool, "arguments": arguments},
    }


def test_a_malformed_line_gets_its_error_and_half_an_emoji_an_answer(user):
    refused = {
        '{"jsonrpc": "2.0", "id": 3': (None, -32700),
        "[" * 100_000: (None, -32700),
        '"not a message"': (None, -32600),
        "[]": (None, -32600),
        '{"jsonrpc": "2.0", "id": 4}': (4, -32600),
        '{"id": 5, "method": "ping"}': (5, -32600),
        '{"jsonrpc": "2.0", "id": 6, "method": "ping", "params": 1}': (6, -32600),
    }
    with user.start("mcp", stdin=subprocess.PIPE) as process:
        send(process, "\ufeff" + json.dumps(INITIALIZE), INITIALIZED, "")
        assert "result" in json.loads(process.stdout.readline())
        for line, expected in refused.items():
            send(process, line)
            reply = json.loads(process.stdout.readline())
            assert (reply["id"], reply["error"]["code"]) == expected
        send(process, call_of("ping", prompt="😀 \\ud83d cut \ud83d"))
        assert (
            json.loads(process.stdout.readline())["result"]["content"][0]["text"] == "😀 \\ud83d cut \ufffd"
        )
        process.stdin.close()


@pytest.mark.parametrize("ending", ["end of input", "SIGTERM"])
def test_a_client_that_leaves_a_large_answer_unread_takes_the_server_and_agy_with_it(user, ending):
    with user.start("mcp", stdin=subprocess.PIPE) as process:
        send(process, INITIALIZE, INITIALIZED, call_of("ask-antigravity", prompt=inline({"hang": True})))
        process.stdout.readline()
        eventually(lambda: user.agy.messages)
        send(process, call_of("ping", prompt="x" * 2_000_000) | {"id": 3})
        assert process.stdout.read(1)
        send(process, "a line whose refusal cannot be written either")
        process.terminate() if ending == "SIGTERM" else process.stdin.close()
        try:
            assert process.wait(30) == (128 + signal.SIGTERM if ending == "SIGTERM" else 0)
        finally:
            process.kill()
    assert not user.agy.survivors()


def test_a_server_whose_row_is_turned_off_refuses_instead_of_lifting_its_restrictions(user):
    def refusal():
        with pytest.raises(MCPError) as raised:
            server.request("call_tool", "ping", {})
        return str(raised.value)

    user.write("cordis.patch.yml", "- {id: mcp-server, config: {disabledTools: [ping]}}")
    with Server(user) as server:
        assert "Unknown tool" in refusal()
        user.write("cordis.patch.yml", "- {id: mcp-server, disabled: true}")
        eventually(lambda: "mcp-server is off" in refusal())
