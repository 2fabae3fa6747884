"""The cache changes nothing but time."""

import json
import os
import shutil
import subprocess
import sys

import pytest

from harness.profiles import cache
from harness.profiles.load import load
from harness.profiles.profile import Selection
from support.user import REPOSITORY

DEFAULT = Selection("default")
PROBE = """
import sys
from harness.profiles.load import load
from harness.profiles.profile import Selection
load(Selection("default"))
print([name for name in ("ruamel.yaml", "jsonschema") if name in sys.modules])
"""


def heavy_imports(user):
    return subprocess.check_output([sys.executable, "-c", PROBE], env=user.env, text=True).strip()


def entries(user):
    return list((user.config / "cache/config").iterdir())


def rewrite(file, old, new):
    """An edit that neither the size nor the time gives away."""
    stat = file.stat()
    assert old in file.read_text()
    file.write_text(file.read_text().replace(old, new))
    os.utime(file, ns=(stat.st_atime_ns, stat.st_mtime_ns))


def test_unchanged_input_needs_no_parser_and_no_validator(user, site):
    assert heavy_imports(user) == "['ruamel.yaml', 'jsonschema']"
    assert heavy_imports(user) == "[]"


def test_a_change_of_our_own_code_is_noticed(user, site):
    copy = site.folder / "harness"
    shutil.copytree(REPOSITORY / "src/harness", copy)
    for data in ("bundle/base", "schema"):
        shutil.copytree(REPOSITORY / data, copy / data)
    heavy_imports(user)
    assert heavy_imports(user) == "[]"
    with open(copy / "config/scalars.py", "a") as file:
        file.write("\n")
    assert heavy_imports(user) != "[]"


def test_every_input_is_noticed_by_its_content(site):
    def config():
        return load(DEFAULT).rows[0].config

    assert config()["port"] == 8080
    rewrite(site.folder / "demo/cordis.patch.yml", "8080", "8081")
    assert config()["port"] == 8081
    rewrite(site.folder / "demo/schema/demo-plugin.json", '"default": 3', '"default": 4')
    assert config()["retry"]["times"] == 4
    site.machine("- {id: demo, config: {port: 1}}")
    assert config()["port"] == 1
    rewrite(site.machine_patch, "1", "2")
    assert config()["port"] == 2
    site.machine_patch.unlink()
    assert config()["port"] == 8081
    site.patch("- insert: [{id: late, name: late-plugin}]")
    assert len(load(DEFAULT).rows) == 1
    site.install("late", "")
    assert len(load(DEFAULT).rows) == 2
    rewrite(site.profile_patch.with_name("profile.yml"), "demo", "late")
    assert [row.id for row in load(DEFAULT).rows] == ["late"]


def test_a_caller_cannot_change_what_the_next_one_gets(site):
    for _ in range(3):
        config = load(DEFAULT).rows[0].config
        assert config["args"] == []
        config["args"].append("mine")


@pytest.mark.parametrize(
    "damage",
    [
        lambda data: b"",
        lambda data: data[:-9],
        lambda data: data.replace(b"8080", b"9090"),
        lambda data: b"\xff" * 99,
    ],
    ids=["emptied", "cut", "altered", "noise"],
)
def test_a_damaged_entry_changes_nothing(user, site, damage):
    site.patch("- {id: ghost, disabled: true}")
    first = user.run("--dump-config")
    [entry] = entries(user)
    entry.write_bytes(damage(entry.read_bytes()))
    again = user.run("--dump-config")
    assert (again.stdout, again.stderr) == (first.stdout, first.stderr)


def test_warnings_come_from_the_cache_too_and_options_do_not_mix(user, site):
    site.patch("- {id: ghost, disabled: true}\n- {id: demo, config: {apiKey: s3cret}}")
    assert "s3cret" in user.run("--dump-config", "--show-secrets").stdout
    for _ in range(2):
        done = user.run("--dump-config")
        assert "ghost" in done.stderr
        assert "s3cret" not in done.stdout


def test_a_cache_that_cannot_be_written_is_no_error(user, site):
    user.write("cache", "a file where the folder should be")
    assert site.written()["port"] == 8080


def test_the_cache_is_private_bounded_and_forgets_a_replaced_secret(user, site):
    for secret in ("old-secret", "new-secret"):
        site.patch(json.dumps([{"id": "demo", "config": {"apiKey": secret}}]))
        load(DEFAULT)
    [entry] = entries(user)
    assert b"old-secret" not in entry.read_bytes()
    assert [path.stat().st_mode & 0o777 for path in (entry, entry.parent)] == [0o600, 0o700]
    for port in range(1, cache.MAX_ENTRIES + 5):
        load(Selection("default", overrides={"demo": {"port": port}}))
    assert len(entries(user)) == cache.MAX_ENTRIES
