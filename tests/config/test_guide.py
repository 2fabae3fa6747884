"""docs/dotfiles.md, run as written on two machines and in a CI job."""

import json
import re
import subprocess

from support.bundles import Bundle
from support.user import REPOSITORY, User

PAGE = (REPOSITORY / "docs/dotfiles.md").read_text(encoding="utf-8")
SETTINGS = {
    "baseURL": {"type": "string", "x-guarded": True},
    "proxy": {"type": "string", "default": "", "x-guarded": True},
    "apiKey": {"type": "string", "default": "", "writeOnly": True},
    "effort": {"enum": ["low", "high"], "default": "low"},
}
ANSWERS_WITH_ITS_SETTINGS = """
import json
from harness import BlockWriter, Finish, Route, hookimpl

class Company(Route):
    name = label = "company"

    def __init__(self, config):
        self.config = config

    async def models(self, *, refresh=False):
        return []

    async def stream(self, request):
        blocks = BlockWriter()
        for chunk in (*blocks.text(json.dumps(self.config)), *blocks.close(), Finish("stop")):
            yield chunk

@hookimpl
def register_routes(context):
    return [Company(context.config)]
"""


def publish(folder, version):
    patch = f"- insert: [{{id: company, name: company, config: {{baseURL: 'https://v{version}.example'}}}}]"
    files = {
        "company/schema/company.json": json.dumps({"properties": SETTINGS}),
        "company/plugin.py": ANSWERS_WITH_ITS_SETTINGS,
    }
    return Bundle("company", str(version), patch=patch, extra=files).repository(folder)


def shell(user, command):
    return subprocess.run(["sh", "-c", command], env=user.env, cwd=user.cwd, capture_output=True, text=True)


def test_the_guide_works_as_written(tmp_path):
    users = {name: User(tmp_path / name) for name in ("laptop", "server", "ci")}
    laptop, server, ci = users.values()
    spec = publish(tmp_path / "company", 1)
    for name, user in users.items():
        user.config = user.home / "dotfiles"
        user.write(user.home / ".gitconfig", "[user]\nname = Test\nemail = test@example.invalid\n")
        user.env |= {"HARNESS_HOME": str(user.config), "BUNDLE": spec, "DOTFILES": str(laptop.config)}
        user.env |= {} if user is ci else {"COMPANY_KEY": f"key-of-{name}"}

    steps = re.findall(
        r"^`(\S+)`\n\n```\w+\n((?s:.*?))^```|^(\w+)\$ (.*)\n((?:(?!\w+\$ |```).*\n)*)", PAGE, re.M
    )
    assert len(steps) == 22
    for file, text, machine, command, expected in steps:
        if file:
            laptop.write(file, text)
            continue
        if "--dry-run" in command:
            publish(tmp_path / "company", 2)
        if machine == "ci":
            assert not shell(laptop, "cd ~/dotfiles && git add --all && git commit -m Check").returncode
        done = shell(users[machine], command)
        assert done.returncode == 0, f"{command}\n{done.stdout}{done.stderr}"
        assert done.stdout == expected or "ls-files" not in command
        assert all(line in done.stdout for line in expected.splitlines()), f"{command}\n{done.stdout}"

    shared = {"baseURL": "https://v2.example"}
    assert [json.loads(user.run("ask", "hello").stdout) for user in (laptop, server)] == [
        shared | {"proxy": "http://proxy.example:3128", "apiKey": "key-of-laptop", "effort": "high"},
        shared | {"proxy": "http://10.0.0.1:8080", "apiKey": "key-of-server", "effort": "low"},
    ]
    assert shell(laptop, "cd ~/dotfiles && git status --porcelain").stdout == ""

    mistakes = re.findall(r"^\| .*? \| `(- .*?)` \| (.*) \|$", PAGE, re.M)
    assert len(mistakes) == 3
    for text, report in mistakes:
        ci.write("machines/laptop.yml", text)
        done = shell(ci, "cd ~/dotfiles && sh check.sh")
        assert done.returncode == 1
        assert report in done.stdout
        assert "machines/laptop.yml:1" in done.stdout
    assert not ci.agy.starts
