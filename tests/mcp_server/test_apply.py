"""Applying a delegation's patch to the user's tree, wholly or not at all."""

import pytest

from support.agy import inline
from support.jobs import BASE, DELEGATE, EVERY_KIND_OF_CHANGE, contents, delegate, ended
from support.mcp_client import Server, commit, edit, git, one_protocol, text_of, write
from support.user import eventually


@one_protocol
def test_apply_changes_nothing_unless_the_whole_patch_fits(server, agy, project):
    commit(project, BASE | {"src/a.py": "a"})
    task = inline(edit("added.txt", "new"), edit("edited.txt", "theirs\n"), "done")
    started = server.data(DELEGATE, task=task, workingDir=project / "src", acceptanceCriteria=["it is new"])
    assert ended(server, started["taskId"])["state"] == "completed"
    assert "it is new" in agy.heard()
    before = contents(write(project, {"edited.txt": "mine\n"}))
    assert "edited.txt" in server.error(DELEGATE, action="apply", taskId=started["taskId"], cleanup=True)
    assert contents(project) == before
    [listed] = server.data(DELEGATE, action="list", workingDir=project)["delegations"]
    assert (listed["taskId"], listed["cleaned"]) == (started["taskId"], False)

    git(project, "restore", "edited.txt")
    assert server.data(DELEGATE, action="apply", taskId=started["taskId"], cleanup=True)["cleaned"]
    assert (project / "edited.txt").read_text() == "theirs\n"
    assert git(project, "branch", "--format=%(refname:short)") == "main"


@pytest.mark.parametrize(("before", "after"), [("a", "ab"), ("abc", "ab")])
@one_protocol
def test_a_patch_that_would_fit_twice_is_applied_once(server, project, before, after):
    def code(names):
        return "".join(f"func {name}() error {{\n\tif x {{\n\t}}\n\treturn nil\n}}\n" for name in names)

    commit(project, {"a.go": code(before)})
    task = server.data(DELEGATE, task=inline(edit("a.go", code(after)), "done"), workingDir=project)["taskId"]
    ended(server, task)
    assert server.data(DELEGATE, action="apply", taskId=task)["applied"]
    assert "already" in server.error(DELEGATE, action="apply", taskId=task)
    assert (project / "a.go").read_text() == code(after)


def test_after_an_apply_that_was_killed_every_call_says_where_the_users_files_are(user, project):
    commit(project, {"a.txt": "a\n", "z.txt": "1\n2\n3\n4\n", ".gitattributes": "a.txt filter=cut\n"})
    user.configure("tools-antigravity", allowSkipPermissions=True)
    with Server(user) as first:
        task = delegate(first, project, "echo A > a.txt; echo 5 >> z.txt")["taskId"]
        ended(first, task)
        write(project, {"z.txt": "mine\n1\n2\n3\n4\n"})
        # git runs this once it has deleted the old files. Both die, as in a power cut.
        git(project, "config", "filter.cut.smudge", f"kill -9 {first.process.pid} $PPID; touch cut")
        first.begin(DELEGATE, action="apply", taskId=task)
        eventually((project / "cut").exists)
    git(project, "config", "--unset", "filter.cut.smudge")
    assert not (project / "z.txt").exists()

    [backup] = user.config.rglob(f"{task}.before*")
    with Server(user) as second:
        refusal = second.error(DELEGATE, action="apply", taskId=task)
        assert (str(backup) in refusal, "Commit" in refusal) == (True, False)
        for action in ("status", "collect"):
            assert str(backup) in second.text(DELEGATE, action=action, taskId=task)
        for file in backup.iterdir():
            file.replace(project / file.name)
        backup.rmdir()
        assert second.data(DELEGATE, action="apply", taskId=task)["applied"]
    assert (project / "z.txt").read_text() == "mine\n1\n2\n3\n4\n5\n"


@pytest.mark.parametrize("obstacle", ["m", "m/new/mine"])
@one_protocol
def test_an_apply_that_fails_as_it_writes_puts_the_users_files_back(server, project, obstacle):
    lines = "".join(f"{number}\n" for number in range(20))
    commit(project, BASE | {"z.txt": lines, "old/only": "x"})
    more = "rm -r old; ln -s old old; mkdir -p b/c m; touch b/c/d m/new; echo end >> z.txt"
    task = delegate(server, project, f"{EVERY_KIND_OF_CHANGE}; {more}")["taskId"]
    ended(server, task)
    (project / "empty").mkdir()
    write(project, {obstacle: "in the way", "z.txt": f"uncommitted\n{lines}"})
    before = contents(project), set(project.rglob("[!.]*")) - set(project.glob(".git/**/*"))
    assert "nothing changed" in server.error(DELEGATE, action="apply", taskId=task, cleanup=True)
    assert (contents(project), set(project.rglob("[!.]*")) - set(project.glob(".git/**/*"))) == before

    (project / obstacle).unlink()
    assert server.data(DELEGATE, action="apply", taskId=task)["applied"]
    assert (project / "z.txt").read_text() == f"uncommitted\n{lines}end\n"
    assert not list(server.user.config.rglob(f"{task}.before*"))


@one_protocol
def test_apply_keeps_each_files_permissions_and_names_those_that_it_cannot_carry(server, project):
    modes = {"private": 0o600, "group": 0o640, "tool": 0o700, "becomes-tool": 0o600, "moved": 0o600}
    for name, mode in modes.items():
        (write(project, {name: f"{name}\n"}) / name).chmod(mode)
    commit(project, {})
    work = "for f in private group tool; do echo more >> $f; done; chmod +x becomes-tool; mv moved elsewhere"
    task = ended(server, delegate(server, project, f"{work}; touch new; chmod 600 new")["taskId"])["taskId"]
    data = server.data(DELEGATE, action="apply", taskId=task)
    expected = modes | {"becomes-tool": 0o700, "elsewhere": modes["moved"]}
    del expected["moved"]
    assert {name: (project / name).stat().st_mode & 0o777 for name in expected} == expected
    assert (project / "private").read_text() == "private\nmore\n"
    assert any(note.endswith("permissions of: new") for note in data["notes"])


@one_protocol
def test_a_private_file_that_is_moved_and_edited_stays_private(server, project):
    commit(project, {"private": "one\ntwo\nthree\n", "public": "four\n"})
    (project / "private").chmod(0o600)
    usual = (project / "public").stat().st_mode
    work = "mv private moved; echo more >> moved; printf 'one\\nfive\\nsix\\n' > other"
    server.call(
        DELEGATE, action="apply", taskId=ended(server, delegate(server, project, work)["taskId"])["taskId"]
    )
    assert (project / "moved").stat().st_mode & 0o777 == 0o600
    assert (project / "other").stat().st_mode == usual


@pytest.mark.parametrize("more", ["true", "touch new"])
@one_protocol
def test_a_submodule_that_the_work_moves_is_named_as_skipped(server, project, more):
    old, new = commit(project, BASE), commit(project, {"later": "x"})
    git(project, "update-index", "--add", "--cacheinfo", f"160000,{old},my lib")
    git(project, "commit", "--quiet", "--message=Submodule")
    started = delegate(server, project, f"git update-index --cacheinfo '160000,{new},my lib'; {more}")
    assert any("not checked out" in note for note in started["notes"])
    result = server.call(DELEGATE, action="apply", taskId=ended(server, started["taskId"])["taskId"])
    data = result.structured_content
    assert (data["applied"], data["skipped"]) == ((project / "new").exists(), ["my lib"])
    assert data["applied"] == (more != "true")
    assert f"my lib to {new}" in text_of(result)
