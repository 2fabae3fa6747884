"""Update, remove, list, roll back and restore."""

import shutil
import subprocess
import sys

import pytest

from support.bundles import Bundle, git, library


def test_rollback_goes_back_step_by_step_and_older_generations_are_pruned(web):
    for version in "12345":
        web.add(Bundle(version=version))
    assert len(web.generations()) == 4
    for version in "432":
        assert f"-> {version} (" in web.plugin("rollback").stdout
    assert web.answer() == "greeter 2"
    assert "no earlier state" in web.plugin("rollback", status=1).stderr
    assert len(web.generations()) == 1


def test_rollback_after_git_has_changed_the_manifest_goes_to_the_state_before_that(web):
    texts = {}
    for version in "123":
        web.add(Bundle(version=version))
        texts[version] = web.manifest.read_text()
    web.manifest.write_text(texts["2"])
    web.plugin("rollback")
    assert web.answer() == "greeter 3"

    # Release 0.1.0 did not record the state that it had switched to.
    (web.store / "history/applied.json").unlink()
    web.manifest.write_text(texts["2"])
    assert "was changed by something else" in web.plugin("rollback", status=1).stderr
    web.manifest.write_text(texts["3"])
    assert "-> 2 (" in web.plugin("rollback").stdout


def test_a_dry_run_shows_the_changed_settings_and_changes_nothing(web):
    web.add(Bundle())
    before = web.manifest.read_text(), web.generations()
    schema = '{"properties": {"mood": {"default": "bold"}}}'
    wheel = Bundle(version="2.0", extra={"greeter/schema/greeter.json": schema}).wheel(web.user.root / "new")
    assert "~ greeter.mood: calm -> bold  # default" in web.plugin("add", "--dry-run", wheel).stdout
    assert (web.manifest.read_text(), web.generations()) == before


def test_a_rollback_that_the_users_patch_no_longer_fits_is_refused(web):
    web.add(Bundle())
    web.add(Bundle(version="2.0", extra={"greeter/schema/greeter.json": "{}"}))
    web.patch("- {id: greeter, config: {mood: 3}}")
    assert "cordis.patch.yml:1" in web.plugin("rollback", status=1).stderr
    assert web.answer() == "greeter 2.0"


def test_adding_again_keeps_the_bundles_place_and_the_users_comments(web):
    web.add(Bundle(), Bundle("later"))
    text = web.manifest.read_text().replace("  - later\n", "  - later  # 最后\n", 1)
    web.manifest.write_bytes(f"# mine\n{text}".replace("\n", "\r\n").encode("utf-8-sig"))

    assert "already up to date" in web.add(Bundle()).stdout
    web.add(Bundle(version="2.0"))

    start = "# mine\nversion: 1\nbundles:\n  - harness-base\n  - greeter\n  - later  # 最后\n"
    assert web.manifest.read_bytes().startswith(start.replace("\n", "\r\n").encode("utf-8-sig"))


def test_remove_works_on_a_broken_profile_and_names_the_patches_that_lose_their_target(web, registry):
    registry.publish(library("shared"), library("only"))
    web.add(Bundle(requires=("shared", "only")), Bundle("other", requires=("shared",)))
    patch = web.patch("- {id: other, config: {mood: 3}}\n- {id: greeter, disabled: true}\n")
    registry.paths.clear()

    done = web.plugin("remove", "greeter")

    assert f"warning: {patch}:2: the patch of row greeter has lost its target" in done.stderr
    assert "- dependency only==1.0\n  - bundle greeter\n  - row greeter" in done.stdout
    assert "shared" not in done.stdout
    assert not registry.paths
    web.patch("")
    assert web.answer("other") == "other 1.0"


def test_a_missing_bundle_names_the_command_that_drops_it(web, user):
    user.write("profiles/web/profile.yml", "bundles: [harness-base, ghost, phantom]")
    error = web.run("--dump-config", status=1).stderr
    assert "`harness plugin --profile web remove ghost`" in error
    assert "bundle phantom" in error
    assert "error: bundle ghost" in web.plugin("list").stdout

    assert "phantom" in web.plugin("remove", "ghost").stderr
    web.plugin("remove", "phantom")
    assert "default-model" in web.rows()


def test_unknown_names_are_refused(web, user):
    assert "there is no profile web" in web.plugin("update", status=1).stderr
    assert "has no ghost" in user.run("plugin", "remove", "ghost", status=1).stderr
    assert "comes with this installation" in user.run("plugin", "update", "harness-base", status=1).stderr


def test_a_copied_manifest_is_restored_at_the_same_commits(web, user):
    helper = library("helper").repository(user.root / "helper")
    requires = (f"helper @ {helper}",)
    web.plugin("add", Bundle(requires=requires).repository(user.root / "repo"))
    assert git(user.root / "helper", "rev-parse", "HEAD") in web.manifest.read_text()
    manifest, dump = web.manifest.read_bytes(), web.dump()
    Bundle(version="2.0", requires=requires).repository(user.root / "repo")
    library("helper", "2.0").repository(user.root / "helper")
    assert "helper" not in web.add(Bundle("other", requires=("pluggy", "iniconfig"))).stdout
    shutil.rmtree(user.config)
    user.write("profiles/web/profile.yml", manifest.decode())

    assert "`harness plugin --profile web restore`" in web.run("--dump-config", status=1).stderr
    web.plugin("restore")

    assert (web.manifest.read_bytes(), web.dump()) == (manifest, dump)
    assert web.answer() == "greeter 1.0"
    assert git(user.root / "helper", "rev-parse", "HEAD") in web.plugin("update").stdout


def test_restore_keeps_registry_versions_and_repairs_damage(web, registry):
    registry.publish(Bundle(requires=("helper",)), library("helper"))
    web.plugin("add", "greeter")
    manifest = web.manifest.read_bytes()
    registry.publish(Bundle(version="2.0"), library("helper", "2.0"))
    [folder] = web.generations()
    shutil.rmtree(folder / "greeter")
    assert "restore" in web.plugin("add", "harness-base", status=1).stderr

    web.plugin("restore")

    assert web.manifest.read_bytes() == manifest
    assert web.answer() == "greeter 1.0"


@pytest.mark.parametrize(("record", "text"), [("METADATA", ""), ("RECORD", ""), ("direct_url.json", "{")])
def test_damaged_records_lose_no_pin_and_block_no_change(web, registry, record, text):
    def damage():
        for folder in web.store.glob("packages/*/greeter-*.dist-info"):
            (folder / record).write_text(text)

    registry.publish(library("helper"))
    web.add(Bundle(requires=("helper",)))
    registry.publish(library("helper", "2.0"))
    damage()
    web.add(Bundle("other"))
    assert "helper==1.0" in web.manifest.read_text()

    damage()
    web.plugin("remove", "greeter")
    assert web.answer("other") == "other 1.0"


def test_packages_that_were_never_restored_can_be_removed(web):
    web.add(Bundle(), Bundle("other"))
    shutil.rmtree(web.store)
    assert "restore" in web.plugin("remove", "greeter").stderr
    web.plugin("remove", "other")
    assert list(web.listed()) == ["harness-base"]


def test_a_private_package_that_another_needs_is_never_asked_of_the_registry(web, registry):
    registry.publish(library("private", "9.0"), library("helper"))
    web.add(library("private"))
    web.add(Bundle(requires=("private", "helper", "harness-antigravity>=0.1", "pluggy")))
    assert "/helper/" in registry.paths
    assert not [path for path in registry.paths if "private" in path or "harness" in path]
    assert not [found for folder in web.generations() for found in folder.glob("pluggy*")]


def test_a_removed_package_stays_for_as_long_as_another_needs_it(web):
    plugin = "import helper.plugin"
    web.add(Bundle("helper"), Bundle(requires=("helper",), extra={"greeter/__init__.py": plugin}))
    assert "+ dependency helper @ file:" in web.plugin("remove", "helper").stdout
    assert "helper" not in web.rows()
    assert web.answer() == "greeter 1.0"


def test_twenty_disabled_bundles_add_no_imports(web, user):
    program = """
import asyncio, sys, harness
async def main():
    async with harness.open_host("web") as host:
        print(*host.routes, *sorted(sys.modules))
asyncio.run(main())
"""

    def modules():
        shutil.rmtree(user.config / "cache", ignore_errors=True)
        return subprocess.check_output([sys.executable, "-c", program], text=True).split()

    web.add(Bundle())
    before = modules()
    web.add(
        *(
            Bundle(f"idle{n}", patch=f"- insert: [{{id: i{n}, name: idle{n}, disabled: true}}]")
            for n in range(20)
        )
    )
    assert "greeter.plugin" in before
    assert modules() == before
