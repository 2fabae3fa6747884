"""`config set` and `unset`."""

import json
import os

import pytest
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from harness.config.scalars import write_flow
from harness.config.values import js_paths, same
from harness.errors import HarnessError
from harness.profiles.edits import change_setting
from harness.profiles.load import load
from harness.profiles.profile import Selection
from harness.profiles.stack import HarnessHome
from support.values import texts, values

DEFAULT = Selection("default")
BUNDLED = {"host": "bundled.example", "port": 8080}
MINE = """\
# 我的设置
- id: demo   # the demo row
  config:
    # why this host
    host: "mine"  # trailing
    port: 1

- id: demo
  disabled: false
# the end
"""


def change(address, text=None, machine=False):
    return change_setting(HarnessHome(), DEFAULT, address, text, machine=machine)


def config():
    return load(DEFAULT).rows[0].config


def test_set_restates_nothing_and_unset_takes_it_all_back(user, site):
    site.patch("# mine\n[]\n")
    assert "set demo.verbose to true" in user.run("config", "set", "demo.verbose", "true").stdout
    expected = "# mine\n- id: demo\n  merge:\n    verbose: true\n"
    assert site.profile_patch.read_text() == expected
    user.run("config", "unset", "demo.verbose")
    assert site.profile_patch.read_text() == "# mine\n[]\n"
    assert sorted(os.listdir(site.profile_patch.parent)) == ["cordis.patch.yml", "profile.yml"]


def test_set_works_on_a_fresh_machine(user):
    user.run("config", "set", "llm-antigravity.contextWindows.gemini-3.1-pro", "5000")
    user.run("config", "set", "llm-antigravity.textOnly", "false", "--machine")
    [row] = [row for row in load(DEFAULT).rows if row.id == "llm-antigravity"]
    assert (row.config["contextWindows"], row.config["textOnly"]) == ({"gemini-3.1-pro": 5000}, False)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_comments_order_quoting_line_ends_and_encoding_survive(site, encoding, ending):
    site.patch("").write_bytes(MINE.replace("\n", ending).encode(encoding))
    change("demo.host", "yours")
    change("demo.level", "high")
    change("demo.disabled", "true")
    expected = (
        MINE.replace("mine", "yours")
        .replace("port: 1\n", "port: 1\n    level: high\n")
        .replace("false", "true")
    )
    assert site.profile_patch.read_bytes() == expected.replace("\n", ending).encode(encoding)


@pytest.mark.parametrize(
    ("key", "text", "value"),
    [
        ("host", "true", "true"),
        ("host", "010", "010"),
        ("host", "", ""),
        ("host", "C:\\new # x: [y]\n- id: z", "C:\\new # x: [y]\n- id: z"),
        ("port", "10", 10),
        ("config.port", "10", 10),
        ("args", "[--a, 'b c']", ["--a", "b c"]),
        ("retry.waitMs", "1.5", {"times": 3, "waitMs": 1.5}),
        ("windows.model-3.1", "7", {"model-3.1": 7}),
        ("extra.a\\.b.c", "[null]", {"a.b": {"c": [None]}}),
        ("extra", "a: b", "a: b"),
    ],
)
def test_the_schema_types_the_value(site, key, text, value):
    change(f"demo.{key}", text)
    assert same(config()[key.removeprefix("config.").partition(".")[0]], value)


@pytest.mark.parametrize(
    ("address", "text", "words"),
    [
        ("demo.port", "many", "must be an integer"),
        ("demo.port", "0", "at least 1"),
        ("demo.verbose", "yes", "`true` or `false`"),
        ("demo.disabled", "no", "`true` or `false`"),
        ("demo.level", "hihg", "Did you mean `high`?"),
        ("demo.prot", "1", "Did you mean `port`?"),
        ("demo.args", "[--port]", "Set `port`."),
        ("demo.args", "[open", "cannot read the value"),
        ("demo.host", "\udcff", "not UTF-8"),
        ("demo.host", "${HOST}", "write `!!js process.env.HOST`"),
        ("demo.port", "$PORT", "write `!!js process.env.PORT`"),
        ("demo.host", "!!js process.cwd()", "runs no JavaScript"),
        ("demo.port.x", "1", "is no mapping"),
        ("dmeo.port", "1", "Did you mean `demo`?"),
        ("port", "1", "Did you mean `demo.port`?"),
        ("demo.verbos", None, "Did you mean `verbose`?"),
        ("demo", "1", "name a setting"),
        ("demo.name", "x", "name a setting"),
    ],
)
def test_a_bad_value_is_refused_before_anything_is_written(site, address, text, words):
    with pytest.raises(HarnessError) as caught:
        change(address, text)
    assert words in str(caught.value)
    assert os.listdir(site.profile_patch.parent) == ["profile.yml"]


def test_set_and_unset_mend_an_invalid_config_one_key_at_a_time(site):
    site.patch("- {id: demo, config: {port: x, typo: 1}}")
    with pytest.raises(HarnessError, match="must be an integer"):
        change("demo.port", "x")
    assert "still has errors" in change("demo.port", "1").notes[0]
    assert change("demo.typo").notes == []
    assert config()["port"] == 1


def test_a_file_that_does_not_parse_is_left_alone(user, site):
    site.patch("[]\n- id: demo\n")
    assert "harness config fix" in user.run("config", "set", "demo.port", "1", status=1).stderr
    assert site.profile_patch.read_text() == "[]\n- id: demo\n"


def test_unset_gives_the_lower_layers_value_and_keeps_comments(site):
    site.patch(MINE)
    assert change("demo.host").notes == ["its value comes from demo, cordis.patch.yml:5"]
    assert "  merge:\n" in site.profile_patch.read_text()
    assert site.written() == BUNDLED | {"port": 1}
    change("demo.port")
    change("demo.disabled")
    assert site.written() == BUNDLED
    assert site.profile_patch.read_text().count("#") == MINE.count("#")
    assert "does not set" in change("demo.port").done


def test_a_row_of_the_users_own_is_edited_where_it_stands(site):
    site.patch("- insert:\n    - id: my.row\n      name: demo-plugin\n")
    change("my.row.port", "5")
    assert site.profile_patch.read_text().endswith("demo-plugin\n      config:\n        port: 5\n")


def test_a_config_that_an_alias_shares_changes_for_one_row_only(site):
    site.patch(
        "- {id: demo, config: &both {port: 1}}\n- insert: [{id: twin, name: demo-plugin, config: *both}]\n"
    )
    change("demo.port", "2")
    assert [row.config["port"] for row in load(DEFAULT).rows] == [2, 1]


def test_set_says_when_a_higher_layer_still_wins_and_hides_a_secret(user, site):
    machine = site.machine("- id: demo\n  config: {port: 2}\n")
    done = user.run("config", "set", "demo.apiKey", "s3cret")
    assert f"a higher layer still wins: {machine}:2" in done.stderr
    assert "s3cret" not in done.stdout + done.stderr
    assert site.profile_patch.stat().st_mode & 0o077 == 0


def test_a_row_that_the_machine_inserts_needs_the_machine_layer(site):
    site.machine("- insert: [{id: late, name: demo-plugin}]")
    with pytest.raises(HarnessError, match="Use --machine"):
        change("late.port", "1")
    change("late.port", "1", machine=True)
    assert load(DEFAULT).rows[1].config["port"] == 1


def test_a_machine_setting_adds_to_each_profiles_own(user, site):
    site.profile("other", "demo", patch="- {id: demo, config: {verbose: true}}")
    site.profile("broken", "demo", patch="- {id: demo, config: {port: 1")
    user.run("config", "set", "demo.port", "1")
    user.run("config", "set", "--machine", "demo.level", "high")
    assert site.written() == BUNDLED | {"port": 1, "level": "high"}
    assert site.written("--profile=other") == {"verbose": True, "level": "high"}
    user.run("config", "unset", "--machine", "demo.level")
    assert site.written("--profile=other") == {"verbose": True}


def test_the_keys_that_set_did_not_name_follow_the_bundle(site):
    change("demo.port", "1")
    bundle = site.folder / "demo/cordis.patch.yml"
    bundle.write_text(bundle.read_text().replace("bundled.example", "moved.example"))
    assert (config()["host"], config()["port"]) == ("moved.example", 1)


def test_a_mapping_that_is_set_whole_has_only_the_keys_given(site):
    change("demo.windows", "{a: 1, b: 2}")
    change("demo.windows", "{b: 3, c: 4}", machine=True)
    assert config()["windows"] == {"b": 3, "c": 4}


def test_a_key_set_inside_a_reset_mapping_brings_back_no_other(site):
    site.patch("- {id: demo, merge: {windows: {a: 1}}}")
    site.machine("- {id: demo, merge: {windows: null}}")
    change("demo.windows.b", "2", machine=True)
    assert config()["windows"] == {"b": 2}


@pytest.mark.parametrize("start", ["", "- {id: demo, config: {}}"])
def test_a_key_set_inside_a_default_mapping_keeps_its_other_keys(site, start):
    schema = {
        "properties": {"sizes": {"default": {"a": 1}}, "limit": {"type": ["integer", "null"], "default": 5}}
    }
    site.install("demo", "- insert: [{id: demo, name: demo-plugin}]", schema)
    site.patch(start)
    change("demo.sizes.b", "2")
    assert config()["sizes"] == {"a": 1, "b": 2}
    with pytest.raises(HarnessError, match=r"null would give demo\.limit its default"):
        change("demo.limit", "null", machine=True)


def test_unset_never_copies_a_profiles_value_into_the_machines_patch(site):
    site.patch("- {id: demo, merge: {apiKey: s3cret, verbose: true}}")
    site.machine("- {id: demo, config: {apiKey: other, port: 1}}")
    change("demo.apiKey", machine=True)
    assert site.machine_patch.read_text() == "- {id: demo, config: {port: 1}}"
    change("demo.port", machine=True)
    assert site.written() == {"port": 8080}


def test_set_takes_a_variable_and_warns_of_a_secret_in_a_repository(user, site):
    (user.config / ".git").mkdir()
    assert "git repository" in change("demo.apiKey", "s3cret").notes[0]
    assert change("demo.apiKey", "!!js process.env.DEMO_KEY").notes == []
    assert site.written()["apiKey"] == {"__jsExpr": "process.env.DEMO_KEY"}


def test_a_symlink_is_followed_and_the_mode_kept(user, site):
    real = user.write(user.home / "dotfiles/patch.yml", MINE)
    real.chmod(0o640)
    site.profile_patch.symlink_to(real)
    change("demo.port", "2")
    assert site.profile_patch.is_symlink()
    assert (real.read_text(), real.stat().st_mode & 0o777) == (MINE.replace("port: 1", "port: 2"), 0o640)


def test_a_full_disk_loses_nothing(user, site):
    resource = pytest.importorskip("resource")
    site.patch(MINE)
    with user.start(
        "config",
        "set",
        "demo.port",
        "2",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20)),
    ) as process:
        assert process.communicate()[1].startswith("error: ")
    assert site.profile_patch.read_text() == MINE
    assert len(os.listdir(site.profile_patch.parent)) == 2


def test_writers_at_once_all_land(user, site):
    writers = [user.start("config", "set", f"demo.windows.w{number}", number) for number in range(6)]
    assert [(writer.communicate()[1], writer.returncode) for writer in writers] == [("", 0)] * 6
    assert config()["windows"] == {f"w{number}": number for number in range(6)}


STARTS = [
    "",
    MINE,
    json.dumps([{"id": "demo", "config": {"retry": {"times": 1}, "args": ["a"]}}], indent=1),
    "- id: demo\t\n\t\n  config:\n\t# c\n    host:\th\t\n\t\n",
    "- id: demo\n  config:\n- insert:\n  - {id: twin, name: demo-plugin, config: {port: 2}}",
    "- id: demo\n  config: &c\n    args:\n    - a # kept\n    host: |\n      h\n"
    "- insert: [{id: twin, name: demo-plugin, config: *c}]",
]
CHANGES = st.one_of(
    st.tuples(st.just(("host",)), texts),
    st.tuples(st.sampled_from([("port",), ("retry", "times"), ("windows", "a.b")]), st.integers(1, 9)),
    st.tuples(st.just(("args",)), st.lists(texts, max_size=3)),
    st.tuples(st.just(("extra",)), st.lists(values, max_size=2)),
)


MACHINE_STARTS = ["", "- {id: demo, merge: {retry: null, level: high}}", "- id: demo\n  merge:\n"]


@settings(max_examples=60)
@given(
    start=st.sampled_from(STARTS),
    machine_start=st.sampled_from(MACHINE_STARTS),
    changes=st.lists(st.tuples(CHANGES, st.booleans()), min_size=1, max_size=4),
)
def test_any_sequence_of_set_on_any_layers_changes_only_the_keys_named(site, start, machine_start, changes):
    def configs():
        return [row.config for row in load(DEFAULT).rows]

    site.patch(start)
    site.machine(machine_start)
    expected, on_machine = configs(), set()
    for (path, value), machine in changes:
        assume(not js_paths(value) and not str(value).startswith("!!js "))
        change(".".join(["demo", *path]), value if isinstance(value, str) else write_flow(value), machine)
        hidden = path in on_machine or (path[0] == "retry" and "retry" in machine_start)
        if machine or not hidden:
            holder = expected[0] if len(path) == 1 else expected[0][path[0]]
            holder[path[-1]] = value
        on_machine |= {path} if machine else set()
        assert same(configs(), expected)


def test_a_key_with_a_dot_is_no_member_of_a_shorter_key(user, site):
    site.patch("- {id: demo, merge: {windows: {gpt-4: 1}}}")
    user.run("config", "set", "demo.windows.gpt-4.1", "2")
    assert site.written()["windows"] == {"gpt-4": 1, "gpt-4.1": 2}
    assert "does not set demo.windows.gpt-4.5" in user.run("config", "unset", "demo.windows.gpt-4.5").stdout
