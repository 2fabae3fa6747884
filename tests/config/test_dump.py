"""`--dump-config`, `--dump-default-config`, and the rows that a boot gets."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from ruamel.yaml import YAML

from harness.config.render import dump_yaml
from harness.config.rows import Row
from harness.config.values import Layer, Place, Scope, js_paths, placed, same
from harness.errors import HarnessError
from harness.profiles.load import DumpOptions, dump, load, row_settings
from harness.profiles.profile import Selection
from support.patches import as_insert, composed, read, rows_of
from support.user import REPOSITORY
from support.values import keys, values

DEFAULT = Selection("default")


def test_the_default_profile_has_one_antigravity_row_with_every_default(user):
    done = user.run("--dump-config")
    schema = json.loads((REPOSITORY / "schema/dsh-llm-antigravity.json").read_bytes())
    [row] = [row for row in YAML(typ="safe").load(done.stdout) if row["id"] == "llm-antigravity"]
    assert row["config"] == {key: setting["default"] for key, setting in schema["properties"].items()}
    assert "    textOnly: true  # default\n" in done.stdout
    assert done.stderr == ""
    assert {path.name for path in user.config.iterdir()} <= {"cache", "data"}


def test_an_override_shows_with_its_file_and_line_among_the_other_defaults(user):
    file = user.write("cordis.patch.yml", "- id: llm-antigravity\n  config:\n    textOnly: false\n")
    text = user.run("--dump-config").stdout
    assert f"# == harness-antigravity, patched by {file}\n- id: llm-antigravity" in text
    assert f"    textOnly: false  # {file}:3\n" in text
    assert "    provider: antigravity-local  # default\n" in text


def test_a_second_insert_fails_with_both_places(user):
    file = user.write(
        "cordis.patch.yml", "- insert:\n    - id: llm-antigravity\n      name: dsh-llm-antigravity\n"
    )
    done = user.run("--dump-config", status=1)
    assert done.stdout == ""
    assert done.stderr.startswith(
        "error: duplicate loader entry id: llm-antigravity\n"
        "  first inserted by harness-antigravity, cordis.patch.yml:2\n"
        f"  inserted again by {file}:2\n"
    )


def test_later_layers_win_and_the_working_directory_is_no_layer(user, site):
    def port(number):
        return f"- {{id: demo, config: {{port: {number}}}}}"

    user.write(user.cwd / "cordis.patch.yml", port(9))
    assert site.written()["port"] == 8080
    site.patch(port(1))
    assert site.written()["port"] == 1
    site.machine(port(2))
    assert site.written()["port"] == 2
    three, four = (user.write(user.cwd / f"{n} 层.txt", port(n)) for n in (3, 4))
    assert site.written("--patch", four.name, "--patch", three)["port"] == 3


def test_the_default_dump_survives_broken_user_layers(user, site):
    site.patch("[")
    site.machine("- {id: demo, config: {port: 1}}")
    assert read(user.run("--dump-default-config").stdout)[0]["config"]["port"] == 8080


def test_no_rows_are_an_empty_list(user, site):
    site.profile("default")
    assert user.run("--dump-config").stdout == "[]\n"


def test_defaults_reach_nested_objects_and_references(site):
    assert site.rows()[0]["config"]["retry"] == {"times": 3, "waitMs": 0.5}
    site.patch("- {id: demo, config: {retry: {times: 9}}}")
    assert load(DEFAULT).rows[0].config["retry"] == {"times": 9, "waitMs": 0.5}


def test_defaults_reach_list_items_and_stop_in_recursive_or_incomplete_objects(site):
    node = {"properties": {"size": {"default": 1}, "next": {"$ref": "#node"}}, "$anchor": "node"}
    login = {"required": ["user"], "properties": {"user": {}, "port": {"default": 22}}}
    properties = {"nodes": {"items": {"allOf": [{"$ref": "#/$defs/a~1b"}]}}, "login": login}
    site.install(
        "tree",
        "- insert: [{id: t, name: tree-plugin, config: {nodes: [{}]}}]",
        {"properties": properties, "$defs": {"a/b": node}},
    )
    site.profile("default", "tree")
    assert load(DEFAULT).rows[0].config == {"nodes": [{"size": 1, "next": {"size": 1}}]}


def test_every_bad_setting_is_reported_in_one_run(user, site):
    file = site.patch(
        "- id: demo\n  config:\n    port: '80'\n    verbos: true\n    level: hihg\n"
        "    retry:\n      time: 1\n    args:\n      - fine\n      - --port\n    host: 5\n"
    )
    errors = user.run("--dump-config", status=1).stderr.removeprefix("error: ").split("\nerror: ")
    expected = [
        (3, "demo.port must be an integer, but is the string '80'", "without quotes"),
        (4, "unknown setting demo.verbos", "Did you mean `verbose`?"),
        (5, "demo.level must be one of low, high, but is hihg", "Did you mean `high`?"),
        (7, "unknown setting demo.retry.time", "Did you mean `times`?"),
        (10, "demo.args[1]: Set `port`.", "Correct it"),
        (11, "demo.host must be a string, but is 5", "Put it in quotes"),
    ]
    for error, (line, message, fix) in zip(errors, expected, strict=True):
        assert error.startswith(f"{file}:{line}: {message}\n")
        assert fix in error


def test_a_rule_between_settings_sees_their_defaults(site):
    schema = {
        "properties": {"tls": {"default": True}},
        "if": {"properties": {"tls": {"const": True}}, "required": ["tls"]},
        "then": {"properties": {"port": {"minimum": 400}}},
    }
    site.install("demo", "- insert: [{id: demo, name: demo-plugin, config: {port: 80}}]", schema)
    with pytest.raises(HarnessError, match=r"demo\.port must be at least 400"):
        load(DEFAULT)


def test_a_required_setting_that_a_bundle_leaves_open_stops_only_its_row(site):
    site.install("demo", "- insert: [{id: demo, name: demo-plugin}]", {"required": ["user"]})
    assert "harness config set demo.user VALUE" in load(DEFAULT).rows[0].obstacle
    site.patch("- {id: demo, config: {other: 1}}")
    with pytest.raises(HarnessError, match=r"demo\.user is required"):
        load(DEFAULT)
    site.patch("- {id: demo, config: {other: 1}, disabled: true}")
    assert load(DEFAULT).rows == ()


@pytest.mark.parametrize(
    "schema",
    [
        "{",
        "[]",
        {"properties": {"k": {"type": "text"}}},
        {"$ref": "#/nowhere"},
        {"properties": {"k": {"$ref": "other.json"}}},
    ],
    ids=str,
)
def test_a_broken_schema_stops_only_its_own_rows(site, schema):
    site.install("bad", "- insert: [{id: bad, name: bad-plugin, config: {k: hidden}}]", schema)
    site.profile("default", "demo", "bad")
    good, bad = load(DEFAULT).rows
    assert not good.obstacle
    assert "bad-plugin.json is broken" in bad.obstacle
    assert "hidden" not in str(site.rows())


def test_warnings_name_the_line_and_the_nearest_name_and_rows_stay_as_written(user, site):
    file = site.patch(
        "- id: dmeo\n  disabled: true\n- id: demo\n  confg: 1\n- insert:\n  - {id: x, name: demo-plugn}\n"
    )
    done = user.run("--dump-config")
    found = re.findall(r"warning: (.*):(\d): .*\n  Did you mean `(.*?)`", done.stderr)
    assert found == [(str(file), *rest) for rest in [("1", "demo"), ("4", "config"), ("6", "demo-plugin")]]
    demo, unknown = read(done.stdout)
    assert (demo["confg"], unknown) == (1, {"id": "x", "name": "demo-plugn"})
    assert [f"warning: {warning}\n" for warning in load(DEFAULT).warnings] == re.findall(
        r"warning.*\n.*\n", done.stderr
    )


def test_a_flood_of_one_warning_hides_no_other(site):
    site.patch(
        json.dumps([{"insert": [{"name": f"p{n}"} for n in range(50)]}, {"id": "ghost", "disabled": True}])
    )
    *shown, rest = load(DEFAULT).warnings
    assert any("`ghost`" in warning for warning in shown)
    assert rest.startswith("and 40 more")


def test_a_machine_patch_may_target_another_profiles_row(site):
    site.machine("- {id: elsewhere, disabled: true}")
    assert "elsewhere" in load(DEFAULT).warnings[0]
    site.profile("other", patch="- insert: [{id: elsewhere}]")
    assert load(DEFAULT).warnings == ()
    site.profile("other", patch="")
    assert "elsewhere" in load(DEFAULT).warnings[0]
    site.machine("- {id: demo, name: theirs, disabled: true}")
    assert "`theirs`" in load(DEFAULT).warnings[0]
    site.profile("other", patch="- insert: [{id: demo, name: theirs}]")
    assert load(DEFAULT).warnings == ()


def test_a_missing_bundle_or_patch_file_is_an_error(user, site):
    assert "gone.yml: no such file" in user.run("--dump-config", "--patch=gone.yml", status=1).stderr
    assert "Is a directory" in user.run("--dump-config", "--patch=.", status=1).stderr
    site.machine_patch.symlink_to("moved.yml")
    assert "a link to a file that is gone" in user.run("--dump-config", status=1).stderr
    site.profile("default", "lost")
    assert "harness plugin remove lost" in user.run("--dump-config", status=1).stderr


def test_a_patch_may_come_from_a_pipe(user, site):
    for port in (1, 2):
        patch = f"- {{id: demo, config: {{port: {port}}}}}"
        assert f"port: {port} " in user.run("--dump-config", "--patch=/dev/stdin", stdin=patch).stdout


def test_secrets_are_masked_unless_asked_for(user, site):
    site.patch(
        "- id: demo\n  apiKey: s3cret-slipped\n  config:\n    apiKey: s3cret\n    headers: {Auth: s3cret}\n"
        "    host: http://me:s3cret@h\n- insert: [{id: x, config: ['ftp://me:s3cret@h']}]\n"
    )
    for form in ("yaml", "json"):
        done = user.run("--dump-config", "--format", form)
        assert "s3cret" not in done.stdout + done.stderr
        assert "http://me:***@h" in done.stdout
    assert user.run("--dump-config", "--show-secrets").stdout.count("s3cret") == 5
    site.patch(
        "- {id: demo, config: {apiKey: [s3cret], headers: {Auth: [s3cret]}, port: 'http://me:s3cret@h'}}"
    )
    errors = user.run("--dump-config", status=1).stderr
    assert errors.count("error: ") == 3
    assert "s3cret" not in errors


@pytest.mark.parametrize(
    "config",
    [
        {"apiKey": "s3cret", "db": {"password": "s3cret"}, "client_secret": ["s3cret"]},
        {"headers": {"Authorization": "Basic s3cret", "X-Api-Key": "s3cret"}, "env": {"MY_KEY": "s3cret"}},
        {"url": "https://h/v1?key=s3cret&alt=json", "repo": "https://s3cret@h/x.git"},
        {"args": ["--token", "s3cret", "--api-key=s3cret", "-H", "Authorization: Bearer s3cret"]},
        {"vars": [{"name": "GITHUB_TOKEN", "value": "s3cret"}], "note": "use sk-s3cret0123456789abcdef"},
        {"dsn": "Server=h;Password=s3cret;", "json": '{"token": "s3cret"}'},
    ],
)
def test_likely_secrets_are_masked_where_no_schema_marks_them(site, config):
    plain = {"maxTokens": 5, "apiKeyEnv": "OPENAI_API_KEY", "key": "ctrl-c", "tokenizer": "bpe"}
    rows = [{"id": "x", "disabled": True, "config": config | plain}]
    site.patch(json.dumps([{"id": "demo", "merge": {"extra": config | plain}}, {"insert": rows}]))
    text = dump(DEFAULT, DumpOptions())[0]
    assert "s3cret" not in text
    demo, unknown = read(text)
    assert demo["config"]["extra"] == unknown["config"]
    assert unknown["config"].items() >= plain.items()


def test_a_reference_relative_to_the_schemas_id_is_followed(site):
    properties = {"a": {"$ref": "demo.json#/$defs/port"}, "b": {"$ref": "parts/login.json"}}
    login = {"$id": "parts/login.json", "properties": {"key": {"$ref": "#/$defs/k"}}}
    login["$defs"] = {"k": {"default": "hidden", "writeOnly": True}}
    definitions = {"port": {"type": "integer", "default": 1}, "login": login}
    schema = {"$id": "https://example.com/demo.json", "properties": properties, "$defs": definitions}
    site.install("demo", "- insert: [{id: demo, name: demo-plugin}]", schema)
    assert load(DEFAULT).rows[0].config == {"a": 1, "b": {"key": "hidden"}}
    assert site.rows()[0]["config"]["b"] == {"key": "***"}
    site.patch("- {id: demo, merge: {a: x}}")
    with pytest.raises(HarnessError, match="must be an integer"):
        load(DEFAULT)


def test_an_expression_is_carried_and_keeps_its_row_from_mounting(user, site):
    file = site.patch("- id: demo\n  config:\n    port: !!js process.exit(1)\n")
    assert "port: !!js 'process.exit(1)'" in user.run("--dump-config").stdout
    assert f"{file}:3: `config.port` is a `!!js` expression" in load(DEFAULT).rows[0].obstacle
    site.patch("- insert: [{group: true, disabled: !!js x, config: [{id: in, name: demo-plugin}]}]")
    assert "`disabled`" in load(DEFAULT).rows[1].obstacle


def test_a_boot_gets_the_enabled_rows_flat_and_each_with_an_id(site):
    site.patch(
        "- insert:\n  - {id: on, group: true, config: [{id: a, name: demo-plugin}, {name: demo-plugin}]}\n"
        "  - {id: off, group: true, disabled: true, config: [{id: b, name: demo-plugin}]}\n"
        "  - {name: demo-plugin, disabled: 0}\n"
    )
    profile = load(DEFAULT)
    assert [row.id for row in profile.rows] == ["demo", "a", "demo-plugin#1", "demo-plugin#2"]
    assert {site.profile_patch, site.machine_patch, site.folder / "demo/cordis.patch.yml"} <= set(
        profile.files
    )


def test_overrides_win_and_leave_the_other_keys(site):
    config = load(Selection("default", overrides={"demo": {"port": 1, "args": ("a",)}})).rows[0].config
    assert (config["host"], config["port"], config["args"]) == ("bundled.example", 1, ["a"])
    with pytest.raises(HarnessError, match=r"the command line: demo\.port must be at least 1"):
        load(Selection("default", overrides={"demo": {"port": 0}}))


def test_completion_gets_rows_and_keys_even_from_an_invalid_config(site):
    site.patch("- {id: demo, config: {port: x}}")
    assert row_settings(DEFAULT)["demo"][:2] == ["host", "port"]


def test_a_dump_read_back_as_a_patch_gives_the_same_rows(user, site):
    site.patch('- {id: demo, config: {apiKey: "a\\nb", extra: [!!js x, 9007199254740993]}}')
    site.profile("blank", patch=as_insert(user.run("--dump-config", "--show-secrets").stdout))
    assert site.rows("--show-secrets", "--no-defaults", "--profile=blank") == site.rows("--show-secrets")


@settings(max_examples=300)
@given(st.lists(st.dictionaries(keys | st.just("k" * 1100), values, max_size=4), max_size=3))
def test_any_dump_reads_back_to_the_same_rows_here_and_in_stock_yaml(configs):
    rows = [{"id": f"r{number}", "config": config} for number, config in enumerate(configs)]
    place = Place(Layer(Scope.BUNDLE, bundle="two\nlines"), 1)
    text = dump_yaml([Row(placed(row, place), place, None) for row in rows], lambda row: row.fields)
    assert same(rows_of(composed(as_insert(text))), rows)
    if not js_paths(rows):
        for version in ("", "%YAML 1.1\n---\n"):
            assert same(YAML(typ="safe", pure=True).load(version + text), rows)
