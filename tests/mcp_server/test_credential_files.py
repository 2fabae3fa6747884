"""Files that exist to hold credentials are never sent, and no agent can open them."""

import os
import sys
import time
from pathlib import Path

import pytest

from harness_antigravity.tools.material.credential_files import find_credential_files
from support.agy import inline
from support.jobs import BG, DELEGATE
from support.mcp_client import commit, one_protocol, write
from support.reading import REVIEW, reasons


@one_protocol
def test_a_name_holds_back_only_a_file_that_exists_to_hold_credentials(server, project):
    plain = ["locales/en/auth.json", "i18n/credentials.json", ".env.d.ts", ".env.example", "certs/ca.pem"]
    plain += ["design/token.json", ".docker/Dockerfile", ".gemini/styleguide.md", "src/secrets.py"]
    held = [".env.local", ".envrc", "config/master.key", "secrets.prod.yaml", ".docker/config.json"]
    commit(project, dict.fromkeys(plain + held, "old\n"))
    data = server.data(REVIEW, workingDir=write(project, dict.fromkeys(plain + held, "new\n")), dryRun=True)
    assert (data["files"], sorted(reasons(data))) == (sorted(plain), sorted(held))


@pytest.mark.parametrize("name", [".env", "api/.env.local", ".aws/config", "auth.json", "notes.txt"])
@one_protocol
def test_no_agent_can_open_a_credential_file_and_its_task_goes_on(server, project, name):
    files = {
        ".env": "A=M1",
        "api/.env.local": "A=M1",
        ".aws/config": "M1",
        "auth.json": '{"password": "M1xx2"}',
    }
    commit(project, files | {"a.py": "code", ".gitignore": ".env.local"})
    (project / "notes.txt").symlink_to(".env")

    def reading(folder):
        return inline(
            *({"tool": "view_file", "args": {"AbsolutePath": f"{folder}{n}"}} for n in ("a.py", name)), "done"
        )

    task = reading(f"{project}/")
    results = [server.data("ask-antigravity", prompt=task, workingDir=project, skipPermissions=True)]
    if name == ".env":
        results += [
            server.data("ask-antigravity", prompt=task, workingDir=project),
            server.data("plan-antigravity", goal=task, workingDir=project, format="markdown"),
            server.data("batch-antigravity", tasks=[{"task": task}], workingDir=project),
        ]
        jobs = [server.data(BG, action="start", prompt=task, workingDir=project)["task"]]
        jobs.append(server.data(DELEGATE, task=reading(""), workingDir=project))
        results += [server.data(BG, action="wait", taskId=job["taskId"]) for job in jobs]
    for result in results:
        [note] = result["notes"]
        assert note.startswith("agy was denied")
        assert note.endswith(f"/{name}")


def test_a_repeated_search_lists_only_changed_folders_and_finds_a_new_credential_file(project, monkeypatch):
    write(project, {"a/b/code.py": "", "c/code.py": ""})
    (project / "notes").symlink_to("a/b/.env")
    # A folder is remembered only once it has been still for a while.
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 60)
    assert find_credential_files([str(project)]).certain == []
    write(project, {"a/b/.env": ""})
    os.utime(project / "a/b", (0, 0))
    listed = []
    monkeypatch.setattr(os, "scandir", lambda path, real=os.scandir: listed.append(path) or real(path))
    found = find_credential_files([str(project)]).certain
    assert set(map(Path, found)) == {project / "notes", project / "a/b/.env"}
    assert listed == [str(project / "a/b")] or sys.platform == "win32"
