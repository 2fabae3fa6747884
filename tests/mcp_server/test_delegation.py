"""A delegation's worktree and patch: all its work is saved before anything is deleted."""

from pathlib import Path

import pytest

from support.jobs import BASE, BG, DELEGATE, EVERY_KIND_OF_CHANGE, contents, delegate, ended
from support.mcp_client import commit, git, one_protocol, text_of
from support.user import eventually


@one_protocol
def test_a_patch_reproduces_every_kind_of_change_although_the_base_moved(server, project, tmp_path):
    base = commit(project, BASE)
    for setting in ("diff.noprefix true", "diff.external false", "apply.whitespace fix"):
        git(project, "config", *setting.split())
    started = delegate(server, project, EVERY_KIND_OF_CHANGE, baseBranch="main", branchName="agy/work")
    task, worktree = started["taskId"], Path(started["worktreePath"])
    commit(project, {"later.txt": "main moved on\n"})
    assert ended(server, task)["label"] == "delegate:agy/work"
    assert "edited.txt" in server.data(DELEGATE, action="status", taskId=task)["gitStatusShort"]
    assert "cleanup" in server.error(BG, action="remove", taskId=task)
    expected = contents(worktree)
    assert len(expected) == 9

    collected = server.data(DELEGATE, action="collect", taskId=task, cleanup=True)
    assert (collected["cleaned"], collected["branch"], worktree.exists()) == (True, "agy/work", False)
    assert "image.bin" in collected["untracked"]
    assert "committed.txt" in collected["diffstat"]
    assert Path(collected["ignoredPath"], "notes.local").read_text() == "mine\n"
    assert git(project, "log", "-1", "--format=%s", "agy/work") == "Work"
    git(tmp_path, "clone", "--quiet", project, "copy")
    git(tmp_path / "copy", "checkout", "--quiet", base)
    git(tmp_path / "copy", "apply", stdin=collected["diff"].encode())
    assert contents(tmp_path / "copy") == expected

    assert server.data(DELEGATE, action="collect", taskId=task)["diff"] == collected["diff"]
    assert server.data(DELEGATE, action="apply", taskId=task)["applied"]
    assert contents(project) == expected | {"later.txt": (b"main moved on\n", False, False)}
    assert "already" in server.error(DELEGATE, action="apply", taskId=task)


@pytest.mark.parametrize(
    "setting",
    [
        "config core.ignoreStat true",
        "config core.safecrlf true && git config core.autocrlf input",
        "sparse-checkout set other",
    ],
)
@one_protocol
def test_no_setting_of_git_hides_work_from_the_patch(server, project, setting):
    commit(project, BASE | {"far/old": "old\n", "far/absent": "stays\n"})
    for command in setting.split(" && git "):
        git(project, *command.split())
    work = r"echo M1 >> edited.txt; mkdir -p far; echo M2 > far/old; printf 'M3\r\n' > far/new"
    task = delegate(server, project, f"git update-index --skip-worktree run.sh; echo M4 >> run.sh; {work}")
    ended(server, task["taskId"])
    diff = server.data(DELEGATE, action="collect", taskId=task["taskId"], cleanup=True)["diff"]
    assert all(f"+M{number}" in diff for number in range(1, 5))
    assert "absent" not in diff


@one_protocol
def test_work_in_the_folder_of_a_submodule_keeps_the_worktree(server, project):
    link = f"160000,{commit(project, BASE)},lib"
    git(project, "update-index", "--add", "--cacheinfo", link)
    git(project, "commit", "--quiet", "--message=Submodule")
    started = delegate(server, project, "echo work > lib/new")
    ended(server, started["taskId"])
    assert "lib" in server.text(DELEGATE, action="collect", taskId=started["taskId"], cleanup=True)
    assert Path(started["worktreePath"], "lib/new").exists()


@one_protocol
def test_a_clean_up_that_was_cut_short_is_finished_and_a_moved_repository_is_named(server, project):
    commit(project, BASE)
    started = delegate(server, project, "touch new && git worktree lock .")
    collect = {"action": "collect", "taskId": ended(server, started["taskId"])["taskId"]}
    moved = project.rename(project.with_name("moved"))
    assert started["worktreePath"] in server.error(DELEGATE, cleanup=True, **collect)
    moved.rename(project)
    diff = server.data(DELEGATE, **collect)["diff"]
    half_deleted = Path(started["worktreePath"]).rename(f"{started['worktreePath']}.deleted")
    assert server.data(DELEGATE, cleanup=True, **collect)["diff"] == diff
    assert not half_deleted.exists()
    assert git(project, "branch", "--format=%(refname:short)") == "main"
    assert len(git(project, "worktree", "list").splitlines()) == 1


@one_protocol
def test_a_checkout_that_fails_leaves_no_branch_and_no_worktree(server, project):
    commit(project, BASE | {".gitattributes": "run.sh filter=broken\n"})
    git(project, "config", "filter.broken.smudge", "echo no key >&2; false")
    git(project, "config", "filter.broken.required", "true")
    assert "no key" in server.error(DELEGATE, task="x", workingDir=project)
    assert git(project, "branch", "--format=%(refname:short)") == "main"
    assert len(git(project, "worktree", "list").splitlines()) == 1


@one_protocol
def test_nothing_is_removed_that_is_running_or_could_not_be_saved(server, project):
    commit(project, BASE)
    started = delegate(server, project, "git init --quiet inner && touch inner/work new && sleep 60")
    task, worktree = started["taskId"], Path(started["worktreePath"])
    eventually((worktree / "new").exists)
    assert "running" in server.text(DELEGATE, action="collect", taskId=task, cleanup=True)
    assert "running" in server.error(DELEGATE, action="apply", taskId=task)
    server.call(BG, action="stop", taskId=task)

    obstacle = server.user.config / f"state/antigravity/jobs/{task}.patch"
    obstacle.mkdir()
    server.error(DELEGATE, action="collect", taskId=task, cleanup=True)
    obstacle.rmdir()
    result = server.call(DELEGATE, action="collect", taskId=task, cleanup=True)
    assert not result.structured_content["cleaned"]
    assert "inner/" in text_of(result)
    assert (worktree / "inner/work").exists()


@pytest.mark.parametrize(
    ("arguments", "named"),
    [
        ({"baseBranch": "--force"}, "baseBranch"),
        ({"branchName": "--force"}, "branchName"),
        ({"branchName": "a..b"}, "branchName"),
        ({"branchName": "main"}, "already exists"),
        ({"autoTest": "make test"}, "skipPermissions"),
    ],
)
@one_protocol
def test_a_bad_delegation_is_refused_at_the_start(server, project, arguments, named):
    commit(project, BASE)
    assert named in server.error(DELEGATE, task="x", workingDir=project, **arguments)
    assert git(project, "branch", "--format=%(refname:short)") == "main"


@pytest.mark.parametrize("hooks", [".git/hooks", ".husky"])
@one_protocol
def test_a_checkout_hook_neither_stops_a_start_nor_counts_as_work(server, project, hooks):
    commit(project, BASE)
    git(project, "config", "core.hooksPath", project / hooks)
    server.user.write(project / hooks / "post-checkout", "#!/bin/sh\ntouch hooked; exit 1").chmod(0o755)
    started = delegate(server, project, "touch new")
    assert any("post-checkout" in note for note in started["notes"])
    ended(server, started["taskId"])
    assert server.data(DELEGATE, action="collect", taskId=started["taskId"])["untracked"] == ["new"]


@one_protocol
def test_a_base_that_only_a_remote_has_is_found_unless_two_remotes_differ(server, project, tmp_path):
    first = commit(tmp_path / "origin", BASE)
    git(tmp_path / "origin", "branch", "feature/x")
    second = commit(tmp_path / "origin", {"later": "x"})
    git(tmp_path, "clone", "--quiet", "origin", project)
    started = delegate(server, project, "true", baseBranch="feature/x")
    assert started["baseCommit"] == first
    ended(server, started["taskId"])
    git(project, "remote", "add", "fork", tmp_path / "origin")
    git(project, "update-ref", "refs/remotes/fork/feature/x", second)
    assert "fork/feature/x or" in server.error(DELEGATE, task="x", workingDir=project, baseBranch="feature/x")


@one_protocol
def test_a_worktree_that_holds_only_pointers_of_git_lfs_says_so(server, project):
    pointer = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12\n"
    commit(project, {".gitattributes": "*.csv filter=lfs\n", "a.csv": pointer})
    for key, value in {"process": "", "smudge": "", "clean": "", "required": "false"}.items():
        git(project, "config", f"filter.lfs.{key}", value)
    started = delegate(server, project, "true")
    assert any(note.endswith("only pointers: a.csv") for note in started["notes"])
    ended(server, started["taskId"])
