"""Starting, limiting, reloading and stopping `harness serve`."""

import shutil
import signal
import socket
from concurrent.futures import ThreadPoolExecutor

import httpx2
import openai
import psutil
import pytest

from harness import open_host
from harness.builtins.gateway.server import private_gateway
from support.gateway import Gateway
from support.scripted_route import script
from support.user import eventually


def settings(**config):
    return {"id": "gateway", "config": config}


def test_it_listens_on_loopback_with_a_private_key_that_lasts_and_is_never_shown(user, scripted):
    with Gateway(user) as first:
        sockets = psutil.Process(first.process.pid).net_connections()
        assert [found.laddr.ip for found in sockets if found.status == "LISTEN"] == ["127.0.0.1"]
        first.create(script("a secret answer"))
        first.post(script("a secret answer", ["fail", "SERVER"]))
    assert "openai -> scripted: stop" in first.log
    assert "secret" not in first.log
    assert first.key not in first.printed + first.log
    assert (user.config / "state/gateway-key").stat().st_mode & 0o777 == 0o600
    with Gateway(user) as second:
        assert second.key == first.key


def test_the_environments_key_is_used_and_nothing_is_stored(user, scripted):
    with Gateway(user, env={"HARNESS_API_KEY": "my-own-key"}) as gateway:
        assert gateway.client_with("my-own-key").models.list().data
    assert "my-own-key" not in gateway.printed
    assert not (user.config / "state/gateway-key").exists()


def test_an_empty_variable_and_an_empty_file_do_not_open_the_door(user, scripted):
    user.write("state/gateway-key", "\n").chmod(0o600)
    with Gateway(user, env={"HARNESS_API_KEY": ""}) as gateway:
        assert len(gateway.key) > 40
        assert gateway.post("hi", {"authorization": "Bearer"}).status_code == 401


def test_a_key_that_is_exposed_unsendable_or_unstorable_stops_the_start(user, scripted):
    file = user.write("state/gateway-key", "known")
    file.chmod(0o644)
    assert "chmod 600" in user.run("serve", "--port", 0, status=1).stderr
    assert (
        "HARNESS_API_KEY" in user.run("serve", "--port", 0, env={"HARNESS_API_KEY": "密钥"}, status=1).stderr
    )
    shutil.rmtree(file.parent)
    file.parent.write_text("not a folder")
    assert "Set HARNESS_API_KEY instead" in user.run("serve", "--port", 0, status=1).stderr


def test_a_taken_port_and_a_profile_without_routes_are_explained(user, scripted):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        scripted.configure(settings(port=taken.getsockname()[1]))
        assert "already in use. Choose another port" in user.run("serve", status=1).stderr
    assert "0 to 65535" in user.run("serve", "--port", 70000, status=2).stderr
    scripted.configure({"id": "llm-scripted", "disabled": True})
    assert "has no route" in user.run("serve", "--port", 0, status=1).stderr


def test_a_silent_model_gets_keep_alives_and_a_full_queue_gets_429(user, scripted, tmp_path):
    scripted.configure(settings(keepAliveMs=20, maxRequests=1))
    with Gateway(user) as gateway:
        with gateway.open(script(["wait", str(tmp_path / "go")], ["fail", "QUOTA"])) as response:
            lines = filter(None, response.iter_lines())
            assert [next(lines) for _ in range(3)][1:] == [": keep-alive"] * 2
            with pytest.raises(openai.RateLimitError) as raised:
                gateway.create("one too many")
            assert raised.value.response.headers["retry-after"] == "1"
            (tmp_path / "go").touch()
            assert "insufficient_quota" in list(lines)[-1]
        assert gateway.post("there is room again").status_code == 200


@pytest.mark.parametrize(
    ("path", "sign", "last"),
    [
        ("/messages", "event: ping", "message_stop"),
        ("/responses", "event: response.in_progress", "completed"),
    ],
)
def test_a_silence_carries_events_that_the_protocols_clients_count(
    user, scripted, tmp_path, path, sign, last
):
    scripted.configure(settings(keepAliveMs=20))
    prompt = script(["wait", str(tmp_path / "go")], "at last")
    body = Gateway.body(prompt, input=prompt, stream=True)
    with Gateway(user) as gateway, gateway.http.stream("POST", path, json=body) as response:
        names = (line for line in response.iter_lines() if line.startswith("event:"))
        assert [next(names) for _ in range(3)][1:] == [sign] * 2
        (tmp_path / "go").touch()
        assert list(names)[-1].endswith(last)


def test_half_a_body_holds_its_place_only_until_the_deadline(user, scripted):
    scripted.configure(settings(bodyTimeoutMs=200, maxRequests=1))
    with Gateway(user) as gateway, socket.create_connection(("127.0.0.1", gateway.port), 20) as stalled:
        head = f"Host: localhost\r\nAuthorization: Bearer {gateway.key}\r\nContent-Length: 99"
        stalled.sendall(f"POST /v1/messages HTTP/1.1\r\n{head}\r\n\r\n{{".encode())
        with stalled.makefile() as reply:
            assert reply.read().startswith("HTTP/1.1 408")
        assert gateway.post("hi").status_code == 200


def test_the_start_readies_the_default_model_and_states_the_providers_rule(user, scripted):
    scripted.configure(
        {"id": "default-model", "config": {"model": "org/large"}}, rule="Agents are not permitted."
    )
    with Gateway(user) as gateway:
        assert [event["model"] for event in scripted.events("prepare")] == ["org/large"]
        eventually(lambda: "Agents are not permitted." in gateway.log)


@pytest.mark.anyio
async def test_a_private_gateway_takes_its_key_and_leaves_nothing(user, scripted, monkeypatch):
    monkeypatch.syspath_prepend(user.env["PYTHONPATH"])
    async with open_host() as host, httpx2.AsyncClient(trust_env=False) as http:
        async with private_gateway(host, "k") as origin:
            url, body = f"{origin}/v1/messages", Gateway.body("hi")
            replies = [await http.post(url, json=body, headers={"x-api-key": key}) for key in ("k", "other")]
        assert [reply.status_code for reply in replies] == [200, 401]
        with pytest.raises(httpx2.ConnectError):
            await http.post(url)


def test_a_failed_request_is_freed_without_waiting_for_the_collector(user, scripted):
    scripted.configure(journal="")
    user.write(user.root / "site/sitecustomize.py", "import gc; gc.disable()")
    history = [{"role": "user", "content": text} for text in ("x" * 5_000_000, script(["fail", "QUOTA"]))]
    with Gateway(user) as gateway:
        server = psutil.Process(gateway.process.pid)
        before = server.memory_info().rss
        assert {gateway.post(history, stream=n % 2 == 0).status_code for n in range(24)} == {429}
        assert server.memory_info().rss - before < 50_000_000


def test_an_edit_applies_with_no_failed_request(user, scripted, tmp_path):
    with Gateway(user) as gateway, ThreadPoolExecutor() as clients:

        def answer(prompt="hi"):
            return gateway.create(prompt).choices[0].message.content

        slow = clients.submit(answer, script(["wait", str(tmp_path / "go")], "finished"))
        eventually(lambda: scripted.requests)
        scripted.configure(settings(maxBodyBytes=2000), greeting="goodbye")
        eventually(lambda: answer() == "goodbye world")
        assert gateway.post("x" * 3000).status_code == 413
        user.write("cordis.patch.yml", "- id: [")
        eventually(lambda: answer() == "goodbye world" and "not applied" in gateway.log)
        (tmp_path / "go").touch()
        assert slow.result() == "finished"


def test_sigterm_refuses_new_connections_and_lets_a_call_finish(user, scripted, tmp_path):
    def refused():
        with socket.socket() as probe:
            return probe.connect_ex(("127.0.0.1", gateway.port))

    with Gateway(user) as gateway:
        chunks = gateway.create(script("before ", ["wait", str(tmp_path / "go")], "after"), stream=True)
        gateway.process.terminate()
        eventually(refused)
        (tmp_path / "go").touch()
        assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == "before after"
        assert gateway.process.wait(20) == 143


@pytest.mark.parametrize("impatience", ["drainMs", "Ctrl-C"])
def test_a_call_that_outlasts_the_drain_ends_with_an_error(user, scripted, tmp_path, impatience):
    scripted.configure(settings(drainMs=50 if impatience == "drainMs" else 600_000))
    with Gateway(user) as gateway:
        chunks = gateway.create(script("before", ["wait", str(tmp_path / "never")]), stream=True)
        gateway.process.send_signal(signal.SIGINT)
        if impatience == "Ctrl-C":
            eventually(lambda: "Ctrl-C ends them" in gateway.log)
            gateway.process.send_signal(signal.SIGINT)
        with pytest.raises(openai.APIError, match="shutting down"):
            list(chunks)
        assert gateway.process.wait(20) == 130
    assert scripted.events("cancelled")
