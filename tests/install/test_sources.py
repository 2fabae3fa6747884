"""Every kind of SPEC installs."""

import shutil
import tarfile

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import HarnessError
from harness.profiles.install.sources import parse_source, parse_spec
from support.bundles import Bundle, commit, edit, git, library
from support.file_server import serving

SECRET = "s3cr3t-T0ken"


def files_with(text, *folders):
    files = (file for folder in folders for file in folder.rglob("*") if file.is_file())
    return [file for file in files if text.encode() in file.read_bytes()]


@pytest.mark.parametrize(
    ("spec", "stored"),
    [
        ("github:me/tool", "git+https://github.com/me/tool"),
        ("github:me/tool.git#v1", "git+https://github.com/me/tool@v1"),
        ("github:me/tool@a/b#subdirectory=x/y", "git+https://github.com/me/tool@a/b#subdirectory=x/y"),
        ("github:me/tool#subdirectory=x", "git+https://github.com/me/tool#subdirectory=x"),
        (" https://example.invalid/me/tool.git\n", "git+https://example.invalid/me/tool.git"),
        ("git@example.invalid:me/tool.git", "git+ssh://git@example.invalid/me/tool.git"),
        ("git+ssh://git@example.invalid:me/tool@v1", "git+ssh://git@example.invalid/me/tool@v1"),
        ("git+ssh://git:pw@example.invalid:22/tool", "git+ssh://git@example.invalid:22/tool"),
        ("git+https://token@example.invalid/tool@v1", "git+https://example.invalid/tool@v1"),
        ("git+https://me:p@ss@example.invalid/tool", "git+https://example.invalid/tool"),
        ("https://example.invalid/t.whl?raw=1&private_token=x", "https://example.invalid/t.whl?raw=1"),
        (
            "My_Tool[fast] @ git+https://u:p@example.invalid/t",
            "my-tool[fast] @ git+https://example.invalid/t",
        ),
        ("My_Tool[fast] >= 2", "my-tool[fast]>=2"),
        ("git+file:../up@v1#subdirectory=x", "git+file://{root}/up@v1#subdirectory=x"),
        ("git+file://./a b", "git+file://{root}/work/a%20b"),
        ("git+file://~/repo", "git+file://{root}/home/repo"),
        ("link:~/项目", "link:{root}/home/项目"),
        ("file:../up", "{root}/up"),
        ("file:///a%20b/c", "/a b/c"),
        ("tool-1-py3-none-any.whl", "{root}/work/tool-1-py3-none-any.whl"),
    ],
)
def test_a_spec_is_stored_so_that_it_means_the_same_anywhere(user, spec, stored):
    stored = stored.format(root=user.root)
    assert str(parse_spec(spec)) == stored
    assert str(parse_source(stored)) == stored


@pytest.mark.parametrize(
    "spec",
    ["", "--no-deps", "a\nb", "github:solo", "two words", "svn://example.invalid/x", "git+https:///x"],
)
def test_what_is_no_spec_is_refused(spec):
    with pytest.raises(HarnessError, match=r"git\+https|github:OWNER|valid host"):
        parse_spec(spec)


@given(
    st.sampled_from(
        ["git+https://", "https://", "git+ssh://", "x @ git+https://", "git+htps://", "git+https:/", ""]
    ),
    st.text("ab@:%/#?[ ", max_size=4),
    st.text("ab@:%/#?[ ", max_size=4),
)
def test_no_password_survives_parsing_however_it_is_written(scheme, before, after):
    try:
        shown = str(parse_spec(f"{scheme}me:{before}{SECRET}{after}@example.invalid/tool.git"))
    except HarnessError as error:
        shown = str(error)
    assert SECRET not in shown


def test_a_git_ref_is_pinned_and_followed(web, user):
    folder = user.root / "my 仓库@home"
    Bundle(version="1.0").repository(folder)
    git(folder, "tag", "v1")
    first = git(folder, "rev-parse", "HEAD")
    Bundle(version="2.0").repository(folder)

    added = web.plugin("add", "git+file:../my 仓库@home@v1")

    assert "+ row greeter (greeter)" in added.stdout
    assert "Building" in added.stderr
    assert web.listed()["greeter"]["commit"] == first
    assert "already up to date" in web.plugin("update").stdout
    assert web.answer() == "greeter 1.0"


def test_https_credentials_are_used_but_neither_stored_nor_printed(web, user):
    folder, cache = user.root / "host/tool", user.root / "uv-cache"
    wheel = Bundle().wheel(user.root / "built")
    # A backend in the tree that hands over a finished wheel keeps an empty cache quick.
    folder.mkdir(parents=True)
    shutil.copy(wheel, folder)
    (folder / "pyproject.toml").write_text(
        '[build-system]\nrequires = []\nbuild-backend = "b"\nbackend-path = ["."]'
    )
    (folder / "b.py").write_text(
        f"import shutil\nbuild_wheel = lambda to, *_: shutil.copy({wheel.name!r}, to) and {wheel.name!r}"
    )
    commit(folder)
    git(folder, "update-server-info")
    certificate = user.root / "host.pem"
    user.env |= {"GIT_SSL_CAINFO": str(certificate), "UV_CACHE_DIR": str(cache), "GIT_TERMINAL_PROMPT": "0"}
    with serving(user.root / "host", login=f"me:{SECRET}", certificate=certificate) as host:
        runs = [
            web.plugin("add", f"git+https://me:wrong{SECRET}@{host.address}/tool/.git", status=1),
            web.plugin("add", f"git+https://me:{SECRET}@{host.address}/tool/.git@nope", status=1),
            web.run("--verbose", "plugin", "add", f"git+https://me:{SECRET}@{host.address}/tool/.git"),
            web.plugin("list"),
        ]
        assert "credential helper" in web.plugin("update", status=1).stderr

    assert "credential helper" in runs[0].stderr
    assert not [run for run in runs if SECRET in run.stdout + run.stderr]
    assert not files_with(SECRET, user.config, cache)
    # Other changes need neither the credentials nor the server.
    web.add(Bundle("other"))
    assert web.answer() == "greeter 1.0"


def test_a_token_in_a_download_address_is_not_stored(web, user):
    wheel, cache = Bundle().wheel(user.root / "host"), user.root / "uv-cache"
    user.env["UV_CACHE_DIR"] = str(cache)
    with serving(wheel.parent) as host:
        done = web.plugin("add", f"http://{host.address}/{wheel.name}?token={SECRET}")
    assert any(SECRET in path for path in host.paths)
    assert SECRET not in done.stdout + done.stderr
    assert not files_with(SECRET, user.config, cache)


def test_git_over_ssh_uses_the_users_own_ssh(web, user):
    Bundle().repository(user.root / "repo")
    ssh = user.write(user.root / "ssh", '#!/bin/sh\necho "$1" > "$0.login"\nexec sh -c "$2"\n')
    ssh.chmod(0o755)
    env = {"GIT_SSH_COMMAND": str(ssh), "GIT_SSH_VARIANT": "simple"}

    web.plugin("add", f"git+ssh://git@127.0.0.1{user.root}/repo@main", env=env)

    assert (user.root / "ssh.login").read_text() == "git@127.0.0.1\n"
    assert web.listed()["greeter"]["commit"] == git(user.root / "repo", "rev-parse", "HEAD")


def test_an_sdist_under_the_home_outlives_its_file(web, user):
    sdist = user.home / "greeter-1.0.tar.gz"
    with tarfile.open(sdist, "w:gz") as archive:
        archive.add(Bundle().project(user.root / "project"), "greeter-1.0")
    web.plugin("add", "~/greeter-1.0.tar.gz")
    sdist.unlink()

    assert "is gone" in web.plugin("update").stderr
    assert web.answer() == "greeter 1.0"


def test_a_folder_is_copied_until_it_is_updated(web, user):
    folder = Bundle().project(user.cwd / "greeter")
    user.write(user.cwd / "uv.toml", "the working directory [ is never read")
    web.plugin("add", "greeter", env={"UV_WORKING_DIR": str(user.cwd)})
    edit(folder / "greeter/words.py", "1.0", "edited")

    web.add(Bundle("other"))
    assert web.answer() == "greeter 1.0"
    assert "~ package greeter" in web.plugin("update", "greeter").stdout
    assert web.answer() == "greeter edited"


def test_edits_of_a_linked_folder_apply_at_the_next_load(web, user):
    folder = Bundle().project(user.cwd / "my 插件")
    web.plugin("add", "link:my 插件")
    assert web.rows()["greeter"]["config"] == {"mood": "calm"}

    edit(folder / "greeter/words.py", "1.0", "edited")
    edit(folder / "greeter/schema/greeter.json", "calm", "glad")
    edit(folder / "greeter/cordis.patch.yml", "id: greeter", "id: renamed")
    assert web.rows()["renamed"]["config"] == {"mood": "glad"}
    assert web.answer() == "greeter edited"

    shutil.rmtree(folder)
    assert "`harness plugin --profile web remove greeter`" in web.run("--dump-config", status=1).stderr
    assert "has no cordis.patch.yml" in web.listed()["greeter"]["problem"]
    web.plugin("remove", "greeter")
    assert "renamed" not in web.rows()


def test_a_registry_name_brings_its_dependencies_and_follows_releases(web, registry):
    requires = ("helper>=1", "speedup; extra == 'fast'", "never; sys_platform == 'none'")
    registry.publish(Bundle(requires=requires), library("helper"), library("speedup"))
    added = web.plugin("add", "Greeter[fast]").stdout
    assert "+ dependency helper==1.0\n  + dependency speedup==1.0\n" in added

    registry.publish(Bundle(version="2.0", requires=("helper>=2",)), library("helper", "2.0"))
    web.plugin("update")

    assert web.answer() == "greeter 2.0"
    assert "dependencies:\n  - helper==2.0\n" in web.manifest.read_text()
    assert not [*max(web.generations(), key=lambda folder: folder.stat().st_mtime).glob("speedup*")]


def test_a_bundle_may_be_a_patch_file_alone_and_names_what_it_changes(web):
    web.add(Bundle())
    done = web.add(
        Bundle("tweak", plugin=False, patch=f"- id: greeter\n  config: {{mood: bold, apiKey: {SECRET}}}\n")
    )
    assert "~ greeter.mood: calm -> bold" in done.stdout
    assert SECRET not in done.stdout
    assert web.rows()["greeter"]["config"] == {"mood": "bold", "apiKey": "***"}


def test_a_package_that_is_no_bundle_is_installed_with_a_warning(web):
    assert "warning: helper is no bundle" in web.add(library("helper")).stderr
    assert web.listed()["helper"]["bundle"] is False
    assert "adds no bundle" in web.plugin("list").stdout
    web.plugin("remove", "helper")
    assert list(web.listed()) == ["harness-base"]
