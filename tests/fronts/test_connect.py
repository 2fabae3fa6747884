"""What `harness connect dsh` does to a dsh profile."""

import json

import pytest
from ruamel.yaml import YAML

from support.dsh import Dsh

THEIRS = """\
# 我的 providers
- id: llm-pi-ai   # keep this
  config:
    providers: {mine: {apiKey: !!js process.env.MINE}}
"""
OURS = "- insert:\n    - id: llm-scripted\n      name: ./harness-llm-scripted.mjs\n"
JS_PLUGIN = "- insert:\n    - id: llm-scripted\n      name: dsh-llm-scripted\n"


@pytest.fixture
def dsh(user, scripted):
    return Dsh(user)


def rows(dsh):
    return {row["id"]: row for patch in YAML().load(dsh.patch) for row in patch.get("insert", ())}


def snapshot(dsh):
    return {
        file: (file.read_bytes(), file.stat().st_mtime_ns) for file in dsh.home.rglob("*") if file.is_file()
    }


@pytest.mark.parametrize("original", [THEIRS, THEIRS.replace("\n", "\r\n"), "# dsh's template\n[]\n"])
def test_connecting_twice_changes_nothing_and_removing_restores_the_file(user, dsh, original):
    user.write(dsh.patch, original)
    printed = dsh.connect("--tools").stdout
    assert "provider: scripted" in printed
    assert rows(dsh).keys() == {"llm-scripted", "harness-tools"}
    assert set(original.splitlines()) - set(dsh.patch.read_text().splitlines()) <= {"[]"}
    before = snapshot(dsh)
    assert "nothing" in dsh.connect("--tools").stdout
    assert snapshot(dsh) == before
    dsh.connect("--remove")
    assert dsh.patch.read_bytes() == original.encode()
    assert list(snapshot(dsh)) == [dsh.patch]


def test_the_home_is_found_as_dsh_finds_it_and_tools_stay_out_unless_asked(user, dsh):
    dsh.connect(env={"DSH_HOME": " "})
    dsh.connect(env={"DSH_HOME": "~/elsewhere"})
    for home in (".dsh", "elsewhere"):
        dsh.patch = user.home / home / "profiles/headless/cordis.patch.yml"
        assert rows(dsh).keys() == {"llm-scripted"}


def test_reconnecting_mends_the_command_and_keeps_the_users_own_settings(user, dsh):
    dsh.connect("--tools")
    yaml = YAML()
    patches = yaml.load(dsh.patch)
    config = next(row for patch in patches for row in patch["insert"] if row["id"] == "harness-tools")[
        "config"
    ]
    command = config["command"]
    config.update(command="/moved/python", toolCallTimeoutMs=5)
    config["env"]["MINE"] = "1"
    yaml.dump(patches, dsh.patch)
    dsh.connect()
    assert rows(dsh)["harness-tools"]["config"]["command"] == command
    extra = user.write("extra.yml", "[]")
    dsh.connect("--tools", "--patch", extra)
    config = rows(dsh)["harness-tools"]["config"]
    assert (config["command"], config["toolCallTimeoutMs"], config["env"]["MINE"]) == (command, 5, "1")
    assert f"--patch={extra}" in config["args"]


def test_several_routes_need_a_choice_and_each_can_be_removed_alone(dsh, scripted):
    scripted.configure({"insert": [{"id": "second/路", "name": "scripted", "config": {"provider": "two"}}]})
    assert "--row" in dsh.connect(status=1).stderr
    assert "llm-scripted, second/路" in dsh.connect("--row", "typo", status=1).stderr
    dsh.connect("--row", "llm-scripted", "--tools")
    dsh.connect("--row", "second/路")
    dsh.connect("--remove", "--row", "llm-scripted")
    assert rows(dsh).keys() == {"second/路", "harness-tools"}
    dsh.connect("--remove", "--tools")
    assert rows(dsh).keys() == {"second/路"}


def test_removing_works_with_our_config_broken_and_names_a_default_model_left_behind(user, dsh):
    user.write(dsh.patch, "- id: agent-default-model\n  config: {provider: scripted, model: small}\n")
    dsh.connect()
    user.write("cordis.patch.yml", "- id: [")
    assert "cordis.patch.yml:1" in dsh.connect("--remove").stderr
    assert not rows(dsh)
    assert "nothing" in dsh.connect("--remove").stdout


def test_settings_written_inside_our_row_outlast_its_removal(user, dsh):
    dsh.connect()
    user.write(dsh.patch, dsh.patch.read_text() + "      config: {greeting: mine}  # why\n")
    dsh.connect("--remove")
    assert dsh.patch.read_text() == "- id: llm-scripted\n  config: {greeting: mine}  # why\n"


def test_an_override_that_keeps_the_row_off_is_named(user, dsh):
    off = "- id: llm-scripted\n  disabled: true\n"
    user.write(dsh.patch, off)
    assert "cordis.patch.yml:5" in dsh.connect().stderr
    user.write(dsh.home / "cordis.patch.yml", off.replace("true", "false"))
    assert not dsh.connect().stderr


def test_the_javascript_plugin_as_a_bundle_is_named_with_the_command_that_removes_it(user, dsh):
    package = dsh.patch.parent / "node_modules/dsh-llm-scripted"
    user.write(package / "package.json", json.dumps({"dsh": {"bundle": {"patch": "./cordis.patch.yml"}}}))
    user.write(package / "cordis.patch.yml", JS_PLUGIN)
    bundles = ["@deepseek-ai/dsh-base", "dsh-llm-scripted"]
    user.write(dsh.patch.with_name("package.json"), json.dumps({"dsh": {"profile": {"bundles": bundles}}}))
    before = snapshot(dsh)
    assert "dsh plugin --profile headless remove dsh-llm-scripted" in dsh.connect(status=1).stderr
    assert snapshot(dsh) == before


@pytest.mark.parametrize(
    ("where", "text", "advice"),
    [
        ("profiles/headless", JS_PLUGIN, "cordis.patch.yml:2"),
        ("", JS_PLUGIN, "cordis.patch.yml:2"),
        ("profiles/headless", "- id: llm-scripted\n  name: dsh-llm-scripted\n  config: {}\n", "`name:`"),
        ("profiles/headless", "- id: llm-scripted\n  config: {}\n" + OURS, "stands above"),
        ("profiles/headless", "- id: x\n\tconfig: {}\n", "tab"),
    ],
)
def test_a_patch_that_stands_in_the_way_is_named_and_left_alone(user, dsh, where, text, advice):
    user.write(dsh.home / where / "cordis.patch.yml", text)
    before = snapshot(dsh)
    assert advice in dsh.connect(status=1).stderr
    assert snapshot(dsh) == before


@pytest.mark.parametrize("name", ["wbe", "../web", ""])
def test_a_profile_that_dsh_would_not_boot_is_refused(user, dsh, name):
    assert "web" in user.run("connect", "dsh", "--dsh-profile", name, status=1).stderr
    assert not dsh.home.exists()


def test_a_link_from_a_newer_release_is_refused_clearly(user, scripted):
    opening = json.dumps({"version": 99, "row": "llm-scripted", "config": {}}) + "\n"
    assert "newer" in user.run("connect", "dsh-relay", stdin=opening, status=1).stderr
