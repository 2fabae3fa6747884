"""The product as a stranger gets it: outside the checkout, with an empty home, under an awkward path.

By default this covers a wheel on the running Python. To cover a wheel, an sdist and a git URL on each of
several Pythons, name them:

    INSTALL_PYTHONS="python3.11 python3.13" scripts/test tests/install/test_fresh_installation.py
"""

import json
import os
import shlex
import shutil
import subprocess
import sys
from itertools import product

import pytest

import support.user
from support import dsh, mcp_client
from support.bundles import commit, copy_of_repository, edit
from support.gateway import Gateway
from support.openai_server import OpenAIServer
from support.user import BIN, REPOSITORY, User

PYTHONS = shlex.split(os.environ.get("INSTALL_PYTHONS", ""))
WAYS = [*product(("wheel", "sdist", "git"), PYTHONS)] or [("wheel", sys.executable)]
PONG = "Reply with exactly: pong"


def uv(*arguments, cwd):
    done = subprocess.run([BIN / "uv", *arguments], cwd=cwd, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


@pytest.fixture(params=WAYS, ids=lambda way: f"{way[0]} on {os.path.basename(way[1])}")
def stranger(request, tmp_path, monkeypatch):
    form, python = request.param
    root = tmp_path / "张三 的 电脑"
    source = copy_of_repository(root / "source")
    if form == "git":
        spec = f"git+{source.as_uri()}"
    else:
        uv("build", f"--{form}", "--out-dir", "dist", source, cwd=root)
        [spec] = (root / "dist").glob("harness*")
    uv("venv", "--python", python, "venv", cwd=root)
    shutil.copy(REPOSITORY / "requirements.lock", root)
    uv("pip", "install", "--python", "venv", "--constraints", "requirements.lock", spec, cwd=root)
    shutil.rmtree(source)

    for module in (support.user, mcp_client):
        monkeypatch.setattr(module, "BIN", root / "venv/bin")
    user = User(root)
    for name in ("HARNESS_HOME", "PYTHONPATH", "VIRTUAL_ENV"):
        user.env.pop(name, None)
    yield user
    assert not user.agy.survivors()


def test_every_command_works(stranger):
    assert stranger.run("--dump-config").stdout.count("- id: llm-antigravity") == 1
    assert stranger.run("ask", PONG).stdout == "pong\n"

    with mcp_client.Server(stranger) as server:
        assert "pong" in server.text("ask-antigravity", prompt=PONG)
    with Gateway(stranger) as gateway:
        assert gateway.create(PONG).choices[0].message.content.strip() == "pong"

    client = dsh.Dsh(stranger)
    client.connect()
    assert "llm-antigravity" in client.patch.read_text(encoding="utf-8")

    with OpenAIServer() as server:
        life_of_a_second_route(stranger, server)


@pytest.mark.real_dsh
def test_dsh_starts_the_installed_harness(stranger):
    client = dsh.Dsh(stranger)
    client.connect()
    model = stranger.run("models").stdout.splitlines()[1].split()[0]
    assert "pong" in client.run(PONG, model=model).stdout


def life_of_a_second_route(user, server):
    def web(*args):
        return user.run("--profile", "web", *args).stdout

    clone = copy_of_repository(user.root / "clone")
    web("plugin", "add", f"git+{clone.as_uri()}#subdirectory=bundle/llm-openai")
    web("config", "set", "llm-openai.baseURL", server.url)
    first = web("--dump-config")
    assert "- id: llm-openai" in first
    assert "openai/org/large" in web("models")
    assert web("ask", "-m", "openai/org/large", "你好") == "echo: 你好\n"
    assert "llm-openai" not in user.run("--dump-config").stdout

    edit(clone / "bundle/llm-openai/src/harness_llm_openai/schema/llm-openai.json", '"openai"', '"local"')
    newer = commit(clone)
    assert newer[:10] in web("plugin", "update")
    assert web("ask", "-m", "local/tiny", "hi") == "echo: hi\n"

    web("plugin", "rollback")
    assert web("--dump-config") == first

    web("plugin", "remove", "harness-llm-openai")
    assert [entry["name"] for entry in json.loads(web("plugin", "list", "--json"))] == ["harness-base"]
    assert "llm-openai" not in web("--dump-config")
