"""What a review or digest covers in a repository as people really keep one, and what it names as left out."""

import os
import shutil

import pytest

from support.jobs import DELEGATE, delegate, ended
from support.mcp_client import commit, git, one_protocol, text_of, write
from support.reading import REVIEW, digest, reasons, sent

pytestmark = one_protocol
POINTER = f"version https://git-lfs.github.com/spec/v1\noid sha256:{'a' * 64}\nsize 12\n"


def review(server, folder, **arguments):
    return server.data(REVIEW, workingDir=folder, **arguments)


@pytest.mark.parametrize(
    ("exclude", "gone"),
    [
        (["*.csv"], {"a.csv", "data/b.csv"}),
        (["/a.csv"], {"a.csv"}),
        (["./data"], {"data/b.csv", "data/keep.md"}),
        (["data/**", "!data/keep.md"], {"data/b.csv"}),
        (["**/gen/"], {"src/gen/x.py"}),
        (["_test", "!", "\\"], {"src/x_test.py"}),
        (["[id]"], {"src/[id].ts"}),
    ],
)
def test_exclude_takes_gits_patterns_and_plain_text(server, project, exclude, gone):
    names = {"a.csv", "data/b.csv", "data/keep.md", "src/gen/x.py", "src/x_test.py", "src/[id].ts"}
    git(write(project, dict.fromkeys(names, "x")), "init", "--quiet")
    assert set(sent(digest(server, project, exclude=exclude, dryRun=True))) == names - gone
    data = review(server, project, exclude=exclude, dryRun=True)
    assert (set(data["files"]), set(reasons(data))) == (names - gone, gone)


def test_a_review_takes_paths_from_its_folder_and_refuses_a_mistyped_one(server, project):
    commit(project, {"app/a.py": "1", "app/gone.py": "2", "app/ab/c.py": "3", "lib/b.py": "4", "same": "5"})
    (project / "app/gone.py").unlink()
    write(project, {"app/a.py": "x", "app/ab/c.py": "x", "lib/b.py": "x", "app/new.py": "x"})
    data = review(server, project / "app", paths=["gone.py", "../lib", "../same", "new.py"], dryRun=True)
    assert data["files"] == ["app/gone.py", "lib/b.py", "app/new.py"]
    assert reasons(data) == dict.fromkeys(["app/a.py", "app/ab/c.py"], "is not under paths")
    assert "app/a.py" in reasons(review(server, project / "app", exclude=["/a.py"], dryRun=True))
    assert "does not exist" in server.error(REVIEW, workingDir=project, paths=["app/a"])
    assert "not in the repository" in server.error(REVIEW, workingDir=project, paths=[".."])


def test_generated_files_are_left_out_and_listed_unless_named(server, agy, project):
    def lock(version):
        return "".join(f'"package{number}": "{version}.{number}",\n' for number in range(100_000))

    small = ["sub/uv.lock", "app.min.js", "api.pb.go"]
    attributes = {".gitattributes": "*.pb.go linguist-generated\n"}
    commit(project, {"package-lock.json": lock(1), "a.py": "1", **dict.fromkeys(small, "1"), **attributes})
    write(project, {"package-lock.json": lock(2), "a.py": "2", "go.sum": "2", **dict.fromkeys(small, "2")})
    data = review(server, project)
    assert (data["files"], data["modelCalls"]) == (["a.py"], 1)
    assert {name for name, why in reasons(data).items() if "generated" in why} == {
        *small,
        "go.sum",
        "package-lock.json",
    }
    assert review(server, project, paths=["sub/uv.lock"], dryRun=True)["files"] == ["sub/uv.lock"]
    assert "Nothing was reviewed" in review(server, project, exclude=["a.py"])["answer"]


def test_a_shallow_clone_says_what_it_lacks_and_a_remotes_branch_is_a_base(server, agy, project, tmp_path):
    commit(project, {"a.py": "1"})
    git(project, "switch", "--quiet", "--create", "topic")
    commit(project, {"b.py": "2"})
    git(tmp_path, "clone", "--quiet", "--depth=1", "--no-single-branch", project.as_uri(), "shallow")
    for scope in ({"commit": "HEAD"}, {"commit": "HEAD~1"}, {"base": "main"}):
        assert "git fetch --unshallow" in server.error(REVIEW, workingDir=tmp_path / "shallow", **scope)
    assert not agy.received()
    git(tmp_path / "shallow", "fetch", "--quiet", "--unshallow")
    assert review(server, tmp_path / "shallow", base="main", dryRun=True)["files"] == ["b.py"]
    git(tmp_path / "shallow", "switch", "--quiet", "main")
    assert "no branch" in server.error(REVIEW, workingDir=tmp_path / "shallow", commit="HEAD~1")


def test_changes_inside_a_submodule_are_reviewed_or_listed(server, agy, project, tmp_path):
    library = tmp_path / "library"
    commit(library, {"x.py": "one\n"})
    commit(project, {"a.py": "1"})
    git(project, "-c", "protocol.file.allow=always", "submodule", "--quiet", "add", library, "lib")
    git(project, "config", "--file=.gitmodules", "submodule.lib.ignore", "all")
    added = commit(project, {})
    assert list(reasons(review(server, project, commit=added, dryRun=True))) == ["lib/"]

    write(project / "lib", {"x.py": "two\n", "new.py": "three\n", ".env": "A=hunter2"})
    data = review(server, project)
    assert (data["files"], list(reasons(data))) == (["lib/x.py", "lib/new.py"], ["lib/.env"])
    assert "-one\n+two" in agy.heard()
    assert review(server, project, paths=["lib/x.py"], dryRun=True)["files"] == ["lib/x.py"]
    git(project, "update-index", "--cacheinfo", f"160000,{commit(project / 'lib', {})},lib")
    git(project, "commit", "--quiet", "--message=Bump")
    assert review(server, project, commit="HEAD", dryRun=True)["files"] == ["lib", "lib/new.py", "lib/x.py"]
    assert "hunter2" not in agy.heard()

    git(tmp_path, "clone", "--quiet", project, "bare")
    assert "submodule" in reasons(review(server, tmp_path / "bare", commit="HEAD", dryRun=True))["lib/"]
    assert "submodule" in reasons(digest(server, tmp_path / "bare", dryRun=True))["lib/"]


def test_text_that_git_calls_binary_is_reviewed_and_the_rest_is_listed_truly(server, agy, project):
    def files(word):
        return {
            "schema.sql": f"{word}\n",
            "large.txt": "line\n" * 300_000 + f"{word} end\n",
            "wide.ps1": word.encode("utf-16"),
            "image.png": b"\0" + word.encode(),
            "model.bin": POINTER.replace("12", str(len(word))),
        }

    commit(project, files("old") | {".gitattributes": "*.sql -diff\n*.png diff\n"})
    result = server.call(REVIEW, workingDir=write(project, files("newer")))
    data = result.structured_content
    assert data["files"] == ["large.txt", "schema.sql"]
    assert all(text in agy.heard() for text in ("-old\n+newer\n", "+newer end"))
    for name, word in {"wide.ps1": "UTF-16", "image.png": "binary", "model.bin": "LFS"}.items():
        assert word in reasons(data)[name]
        assert name in text_of(result)
    assert "LFS" in reasons(digest(server, project, dryRun=True))["model.bin"]


@pytest.mark.skipif(not shutil.which("git-lfs", path=os.defpath), reason="needs git-lfs")
def test_a_file_in_real_git_lfs_is_digested_listed_in_a_review_and_applied_whole(server, project):
    git(project, "init", "--quiet")
    git(project, "lfs", "install", "--local")
    git(project, "lfs", "track", "*.csv")
    commit(project, {"a.csv": "1\n"})
    assert "LFS" in reasons(review(server, write(project, {"a.csv": "22\n"})))["a.csv"]
    assert "a.csv" in sent(digest(server, project, dryRun=True))

    git(project, "restore", "a.csv")
    task = ended(server, delegate(server, project, "echo 333 >> a.csv")["taskId"])["taskId"]
    assert "LFS" in server.text(DELEGATE, action="apply", taskId=task)
    assert (project / "a.csv").read_text() == "1\n333\n"


def test_an_invisible_character_in_a_diff_reaches_the_model(server, agy, project):
    commit(project, {"a.py": "if admin:\n"})
    review(server, write(project, {"a.py": "if ad\u200bmin:\n"}))
    assert "+if ad⟦U+200B⟧min:" in agy.heard()
    # Each grows fourfold on its way, which the plan must allow for.
    write(project, {"a.py": "\u200b" * 60_000})
    options = {"model": "claude-sonnet-4-6"}
    foretold = review(server, project, dryRun=True, **options)
    assert foretold["parts"] > 1
    assert review(server, project, **options)["modelCalls"] == foretold["modelCalls"]
    assert agy.heard().count("⟦U+200B⟧") == 60_001
