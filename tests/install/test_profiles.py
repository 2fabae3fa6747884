"""`harness profile`, and the manifest."""

import json
import subprocess
import sys
from pathlib import Path

import pytest

from harness import HarnessError
from harness.profiles.manifest import read_manifest
from support.bundles import Bundle, commit, git


def test_listing_writes_nothing(user):
    assert user.run("profile", "list").stdout == "* default: harness-base, harness-antigravity\n"
    assert "plugins: antigravity-tools, dsh-llm-antigravity" in user.run("plugin", "list").stdout
    assert not user.config.exists()


def test_a_new_profile_stands_on_the_base_bundle(user):
    user.run("profile", "create", "我的 工作")
    user.write("profiles/broken/profile.yml", "bundles: 3")
    listed = json.loads(user.run("profile", "list", "--json", env={"HARNESS_PROFILE": "我的 工作"}).stdout)
    assert [(entry["name"], entry["selected"], entry["bundles"], "error" in entry) for entry in listed] == [
        ("default", False, ["harness-base", "harness-antigravity"], False),
        ("broken", False, [], True),
        ("我的 工作", True, ["harness-base"], False),
    ]
    assert "already exists" in user.run("profile", "create", "我的 工作", status=1).stderr


def test_removing_a_profile_deletes_its_packages_and_keeps_the_users_files(web, user):
    web.add(Bundle())
    web.patch("# precious")
    web.manifest.write_text("bundles: [")

    kept = user.run("profile", "remove", "web").stdout.strip().partition("kept in ")[2]

    assert Path(kept, "cordis.patch.yml").read_text() == "# precious"
    assert not web.store.exists()
    assert "there is no profile web" in user.run("profile", "remove", "web", status=1).stderr
    assert "always exists" in user.run("profile", "remove", "default", status=1).stderr


def test_a_name_that_is_a_path_removes_nothing(user):
    patch = user.write("cordis.patch.yml", "")
    assert "cannot name a profile" in user.run("profile", "remove", "..", status=1).stderr
    assert list(user.config.iterdir()) == [patch]


@pytest.mark.parametrize("name", ["", ".", "a/b", "a\\b", "a:b", "a\n", " a", "NUL", "x" * 61])
def test_a_name_must_suit_every_system(user, name):
    with pytest.raises(HarnessError, match="cannot name a profile"):
        read_manifest(name)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("", "not a valid profile manifest"),
        ("bundles: harness-base", r"\$.bundles: .* is not of type 'array'"),
        ("bundles: [a, a]", "non-unique"),
        ("bundles:\n- a\n- 1", "profile.yml:3: .* not of type 'string'"),
        ("bundle: []", "'bundle' was unexpected"),
        ("bundles: []\npackages: {a: {source: x, version: 1.10}}", "packages.a.version"),
        ("bundles: []\npackages: {a: {version: '1'}}", "'source' is a required"),
        ("bundles: [\n", r"profile.yml:\d"),
        ("version: 2\nlayers: []", "newer harness"),
    ],
)
def test_a_bad_manifest_says_what_is_wrong(user, text, cause):
    user.write("profiles/web/profile.yml", text)
    with pytest.raises(HarnessError, match=cause):
        read_manifest("web")


@pytest.mark.parametrize("text", ["bundles: []", "bundles: []\npackages: {}\ndependencies: []"])
def test_a_profile_may_hold_no_bundle(user, text):
    user.write("profiles/web/profile.yml", text)
    assert read_manifest("web").bundles == ()


def test_finding_bundles_imports_no_plugin_and_no_slow_library(web):
    web.add(Bundle())
    program = """
import sys
from harness.profiles import inventory, manifest
print(*inventory.take_inventory(manifest.read_manifest("web")).plugins, "|", *sys.modules)
"""
    plugins, modules = subprocess.check_output([sys.executable, "-c", program], text=True).split("|")
    assert "greeter" in plugins.split()
    assert not {"greeter", "harness_antigravity", "jsonschema"} & set(modules.split())


def test_a_home_in_a_repository_stages_only_config_files(web, user):
    user.write("state/gateway-key", "left by an earlier release")
    web.add(Bundle())
    web.run("config", "set", "greeter.mood", "bold")
    web.answer()
    commit(user.config)
    assert git(user.config, "ls-files").split() == [
        "profiles/web/cordis.patch.yml",
        "profiles/web/profile.yml",
    ]


@pytest.mark.skipif(sys.platform != "linux", reason="imitates the folders of macOS and Windows through XDG")
def test_one_folder_for_config_and_state_stages_only_config_files(web, user):
    del user.env["HARNESS_HOME"]
    user.env |= {f"XDG_{kind}_HOME": str(user.home) for kind in ("CONFIG", "STATE", "DATA")}
    folder = user.home / "harness"
    key = user.write(folder / "gateway-key", "left by an earlier release")
    user.write(folder / ".gitignore", "!/mine.txt\n")
    user.write(folder / "mine.txt", "")
    web.add(Bundle())
    web.run("config", "set", "greeter.mood", "bold")
    web.answer()
    commit(folder)
    assert git(folder, "ls-files").split() == [
        ".gitignore",
        "mine.txt",
        "profiles/web/cordis.patch.yml",
        "profiles/web/profile.yml",
    ]
    assert key.read_text() == "left by an earlier release"
