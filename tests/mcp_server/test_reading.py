"""Digests and reviews: what reaches the model, and what must not."""

import os
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness_antigravity.tools.material.documents import Document
from harness_antigravity.tools.material.parts import Frames
from support.agy import inline
from support.mcp_client import commit, edit, git, one_protocol, text_of, write
from support.reading import DIGEST, REVIEW, digest, reasons, sent

CREDENTIALS = {
    ".env": "A=hunter2",
    "deploy/.env.production": "A=hunter2",
    "id_rsa": "hunter2",
    ".aws/credentials": "hunter2",
    ".npmrc": "hunter2",
    ".env~": "A=hunter2",
    "client_secret_1.json": "hunter2",
    ".secrets.toml": "hunter2",
    "#.env.local#": "hunter2",
    "secrets.yml.bak": "hunter2",
}


@pytest.mark.parametrize("repository", [True, False])
@one_protocol
def test_a_digest_sends_the_text_that_git_does_not_ignore(server, agy, project, tmp_path, repository):
    wanted = {
        ".env.example": "A=",
        ".gitignore": "*.log\nout/\n",
        "app.vue": "<template>",
        "src/rebuild/页 面.php": "<?php 你好",
    }
    commit(project, wanted) if repository else write(project, wanted)
    unwanted = {
        "debug.log": "hunter2",
        "out/a.js": "hunter2",
        "venv/lib/b.py": "hunter2",
        "a.png": b"\0hunter2",
    }
    write(project, CREDENTIALS | unwanted)
    write(tmp_path, {"outside/private.txt": "hunter2"})
    (project / "away").symlink_to(tmp_path / "outside")
    (project / "away.txt").symlink_to(tmp_path / "outside/private.txt")
    (project / "src/loop").symlink_to(project)
    os.mkfifo(project / "pipe")

    result = server.call(DIGEST, question="What is it?", paths=[".", "app.vue"], workingDir=project)
    data = result.structured_content
    assert sent(data) == list(wanted)
    assert all(agy.heard().count(text) == 1 for text in wanted.values())
    assert "hunter2" not in agy.heard()
    left_out = reasons(data)
    assert left_out.keys() == CREDENTIALS.keys() - {".aws/credentials"} | {
        *(".aws/", "debug.log", "out/", "venv/", "a.png", "away", "away.txt", "src/loop", "pipe")
    }
    assert "leaves the tree" in left_out["away.txt"]
    assert (data["skipped"], data["modelCalls"], data["answer"]) == (len(left_out), 1, "OK")
    assert all(name in text_of(result) for name in left_out)

    # Naming a file does not get it past the checks.
    named = digest(
        server, project, "app.vue", *CREDENTIALS, *unwanted, "away/private.txt", "away.txt", dryRun=True
    )
    assert sent(named) == ["app.vue"]
    assert len(named["leftOut"]) == len(CREDENTIALS) + len(unwanted) + 2
    (alias := tmp_path / "alias").symlink_to(project)
    assert sent(digest(server, alias, f"{alias}/app.vue", f"{alias}/away.txt", dryRun=True)) == ["app.vue"]


@one_protocol
def test_a_digest_follows_nested_repositories_and_folders_named_outside(server, project, tmp_path):
    commit(project, {"a.py": "a", "gone.py": "b", ".gitignore": "scratch/"})
    (project / "gone.py").unlink()
    commit(write(project / "lib", {".gitignore": "*.tmp", "x.tmp": "x"}), {"b.py": "b"})
    write(project, {"scratch/c.py": "c"})
    other = write(tmp_path.resolve() / "other", {"d.py": "d"})
    assert sent(digest(server, project, dryRun=True)) == [".gitignore", "a.py", "lib/.gitignore", "lib/b.py"]
    assert sent(digest(server, project, "lib/b.py", str(other), dryRun=True)) == ["lib/b.py", f"{other}/d.py"]
    assert sent(digest(server, project / "scratch", dryRun=True)) == ["c.py"]


@one_protocol
def test_filters_and_caps_are_all_accounted_for(server, agy, project):
    files = {"a.py": "汉" * 3000, "b.py": "b" * 5000, "c.md": "c", "d_test.py": "d", "e.py": "e" * 5000}
    write(project, files | {"sub/f.py": "f"})
    limits = {"maxBytesPerFile": 4000, "maxTotalBytes": 10_000}
    data = digest(server, project, extensions=[".py"], exclude=["_test"], recursive=False, **limits)
    assert data["ingested"] == [
        {"path": "a.py", "size": 9000, "truncated": True},
        {"path": "b.py", "size": 5000, "truncated": True},
    ]
    assert (data["totalBytes"], data["hitTotalCap"], data["skipped"]) == (7999, True, 4)
    assert reasons(data).keys() == {*files, "sub/"}
    assert "汉" * 1333 + "\n" in agy.heard()


@one_protocol
def test_odd_names_and_encodings_stay_readable(server, agy, project):
    write(
        project, {"-n [1]*.txt": "\ufeffmarked", "latin.txt": b"caf\xe9", os.fsdecode(b"\xff\n.txt"): "odd"}
    )
    data = digest(server, project)
    assert (len(sent(data)), data["skipped"], list(reasons(data))) == (3, 0, ["latin.txt"])
    assert "UTF-8" in reasons(data)["latin.txt"]
    assert all(text in agy.heard() for text in ("\nmarked", r"caf\xe9", "odd"))
    assert sent(digest(server, project, "-n [1]*.txt", dryRun=True)) == ["-n [1]*.txt"]


@one_protocol
def test_a_missing_path_or_nothing_to_read_is_an_error(server, agy, project):
    write(project, {"a.py": "a", ".env": "x"})
    ask = {"question": "?", "workingDir": project}
    assert "srcc" in server.error(DIGEST, paths=["a.py", "srcc"], **ask)
    assert "not expanded" in server.error(DIGEST, paths=["*.py"], **ask)
    assert ".env" in server.error(DIGEST, paths=[".env"], **ask)
    assert not agy.received()


def big_tree(folder, files, size):
    filler = "汉字 and words\n" * (size // 17)
    return write(folder, {f"{number:03}.txt": f"M{number}a\n{filler}M{number}b\n" for number in range(files)})


@pytest.mark.parametrize(("files", "is_split"), [(2, False), (8, True)])
@one_protocol
def test_all_of_a_large_digest_reaches_the_model_in_the_calls_foretold(server, agy, project, files, is_split):
    big_tree(project, files, 120_000)
    agy.when("What is it", {"recall": r"M\d+[ab]"})
    options = {"model": "claude-sonnet-4-6"}
    foretold = digest(server, project, dryRun=True, **options)
    calls = foretold["modelCalls"]
    refusal = server.error(
        DIGEST, question="What is it?", paths=["."], workingDir=project, maxCalls=calls - 1, **options
    )
    assert f"{calls} model calls" in refusal
    assert not agy.received()

    data = digest(server, project, **options)
    assert data["answer"].split() == [f"M{number}{end}" for number in range(files) for end in "ab"]
    assert data["modelCalls"] == calls == len(agy.received())
    assert (data["parts"] > 1) == is_split
    assert max(len(message["text"].encode()) for message in agy.received()) <= 150_000


@one_protocol
def test_a_failed_part_fails_the_digest_and_keeps_what_was_learnt(server, agy, project):
    big_tree(project, 8, 120_000)
    agy.when(r"M7b", {"sleep": 0.5}, {"fail": "quota"})
    agy.when("What is it", "notes of a part")
    text = server.error(
        DIGEST, question="What is it?", paths=["."], workingDir=project, model="claude-sonnet-4-6"
    )
    assert "QUOTA" in text
    assert "notes of a part" in text


@given(st.lists(st.text("ab\n汉🙂", max_size=300), max_size=6), st.integers(100, 400))
def test_parts_fit_and_hold_every_byte_in_order(texts, room):
    documents = [Document("name", text.encode(), 0) for text in texts]
    parts = Frames().share_out(documents, room)
    assert all(len(b"".join(part)) <= room for part in parts)
    assert "".join(text.decode() for part in parts for text in part[1::2]) == "".join(texts)


@one_protocol
def test_a_review_covers_edits_and_new_files_but_no_secret(server, agy, project, tmp_path):
    tracked = {
        "a.py": "old\n",
        "moved.py": "same\n" * 9,
        "link": "x\n",
        ".npmrc": "a\n",
        ".gitignore": "*.log",
    }
    commit(project, tracked)
    for setting in ("diff.noprefix", "color.ui"):
        git(project, "config", setting, "true" if "diff" in setting else "always")
    git(project, "config", "diff.external", "false")
    git(project, "mv", "moved.py", "renamed.py")
    (project / "link").unlink()
    (project / "link").symlink_to("a.py")
    write(
        project,
        CREDENTIALS | {"a.py": "edited\n", "新 file.py": "brand new\n", "x.log": "hunter2", "z.bin": b"\0"},
    )
    git(project, "add", "z.bin", "deploy")
    (project / "away").symlink_to(write(tmp_path, {"private": "hunter2"}) / "private")

    result = server.call(
        REVIEW, workingDir=project, title="My change", prompt=f"races {inline('Looks fine')}"
    )
    data = result.structured_content
    assert data["files"] == ["a.py", "link", "renamed.py", "新 file.py"]
    assert all(text in agy.heard() for text in ("-old\n+edited", "brand new", "races", "My change"))
    assert "hunter2" not in agy.heard()
    assert reasons(data).keys() == {*CREDENTIALS, "x.log", "z.bin", "away"}
    assert re.match(r"#.*My change", text_of(result))
    assert "Looks fine" in text_of(result)


@one_protocol
def test_a_review_takes_a_commit_or_a_branch(server, agy, project):
    first = commit(project, {"first.py": "1\n"})
    git(project, "switch", "--quiet", "--create", "topic")
    commit(project, {"topic.py": "2\n"})
    git(project, "switch", "--quiet", "main")
    commit(project, {"sub/later.py": "3\n"})
    git(project, "switch", "--quiet", "topic")
    assert "no changes" in server.text(REVIEW, workingDir=project).lower()
    assert not agy.received()
    write(project, {"sub/dirty.py": "4\n"})

    def files(**scope):
        return server.data(REVIEW, workingDir=project / "sub", dryRun=True, **scope)["files"]

    assert files(commit=first, base="main") == ["first.py"]
    assert files(commit="main") == ["sub/later.py"]
    assert files(base="main") == ["topic.py"]
    assert files(uncommitted=True) == ["sub/dirty.py"]
    assert files(uncommitted=True, base="main") == ["topic.py", "sub/dirty.py"]


@one_protocol
def test_a_file_that_was_committed_by_mistake_and_is_now_ignored_is_not_reviewed(server, agy, project):
    commit(project, {"local.ini": "hunter2", "private/a": "hunter2", "old/gone.py": "deleted line"})
    git(project, "rm", "--quiet", "-r", "--cached", "local.ini", "private")
    git(project, "rm", "--quiet", "old/gone.py")
    write(project, {".gitignore": "local.ini\nprivate/\n*.pyc", "old/gone.pyc": "x"})
    uncommitted = server.data(REVIEW, workingDir=project)
    for data in (uncommitted, server.data(REVIEW, workingDir=project, commit=commit(project, {}))):
        assert sorted(data["files"]) == [".gitignore", "old/gone.py"]
        assert reasons(data).keys() >= {"local.ini", "private/a"}
    assert "hunter2" not in agy.heard()


@one_protocol
def test_a_review_works_before_the_first_commit_and_only_in_a_repository(server, agy, project):
    assert "git repository" in server.error(REVIEW, workingDir=project)
    git(project, "init", "--quiet")
    git(write(project, {"staged.py": "one\n", "new.py": "two\n"}), "add", "staged.py")
    assert server.data(REVIEW, workingDir=project)["files"] == ["staged.py", "new.py"]


@pytest.mark.parametrize("argument", ["commit", "base"])
@one_protocol
def test_a_revision_never_becomes_an_option(server, project, argument):
    commit(project, {"keep": "mine"})
    for value in (f"--output={project}/keep", "^main", "no-such-branch"):
        assert argument in server.error(REVIEW, workingDir=project, **{argument: value})
    assert (project / "keep").read_text() == "mine"


@one_protocol
def test_a_large_review_drops_no_file_and_cannot_write(server, agy, project):
    commit(project, {"a": "a"})
    big_tree(project, 4, 100_000)
    assert server.data(REVIEW, workingDir=project)["modelCalls"] == len(agy.received()) > 1
    assert len(re.findall(r"M\d+[ab]", agy.heard())) == 8
    forced = inline(edit(project / "b", "x") | {"force": True}, "done")
    server.begin(REVIEW, workingDir=project, commit="HEAD", prompt=forced).result()
    assert not (project / "b").exists()


@one_protocol
def test_a_review_copes_with_a_conflict_and_with_files_that_were_only_touched(server, agy, project):
    commit(project, {"both.py": "base\n", "mode.sh": "x\n", "touched.py": "x\n", "gone.py": "deleted line\n"})
    git(project, "switch", "--quiet", "--create", "topic")
    commit(project, {"both.py": "theirs\n"})
    git(project, "switch", "--quiet", "main")
    commit(project, {"both.py": "ours\n"})
    with pytest.raises(AssertionError):
        git(project, "merge", "topic")
    (project / "mode.sh").chmod(0o755)
    (project / "gone.py").unlink()
    os.utime(project / "touched.py", (1, 1))
    git(write(project, {"intended.py": "diff --git a/x b/x\n"}), "add", "--intent-to-add", "intended.py")
    assert server.data(REVIEW, workingDir=project)["files"] == [
        "both.py",
        "gone.py",
        "intended.py",
        "mode.sh",
    ]
    assert all(text in agy.heard() for text in ("+theirs", "-deleted line", "new mode"))


@pytest.mark.parametrize("encoding", ["utf-16-le", "utf-16-be"])
@one_protocol
def test_marked_utf16_is_text_and_is_screened_like_any_other(server, agy, project, encoding):
    texts = {"long.ps1": "Write-Host 你好\n" * 8000 + "the end", "key.txt": 'PASSWORD = "hunter2"'}
    write(project, {name: f"\ufeff{text}".encode(encoding) for name, text in texts.items()})
    data = digest(server, project)
    assert data["ingested"][1] == {"path": "long.ps1", "size": 224_016, "truncated": False}
    assert "你好\nthe end" in agy.heard()
    assert 'PASSWORD = "[secret removed]"' in agy.heard()
    cut = digest(server, project, "long.ps1", maxBytesPerFile=36_000, dryRun=True)
    assert (cut["totalBytes"], cut["ingested"][0]["truncated"]) == (36_000, True)
