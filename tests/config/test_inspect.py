"""`config check`, `explain`, `schema` and `path`, and the settings reference."""

import json
import runpy

import pytest
from jsonschema import Draft202012Validator

from support.user import REPOSITORY


def check(user, status):
    return json.loads(user.run("config", "check", "--json", status=status).stdout)["problems"]


def test_a_sound_config_passes(user):
    assert user.run("config", "check").stdout.startswith("ok")
    assert json.loads(user.run("config", "check", "--json").stdout) == {"ok": True, "problems": []}


def test_check_reports_every_layer_with_file_line_source_and_fix(user, site):
    profile = site.patch("- id: demo\n  config: {host: h, port: none}\n- id: dmeo\n  disabled: true\n")
    machine = site.machine("- id: demo\n  config: {host: h, port: 0}\n")
    extra = user.write("extra.yml", "[]\n- id: demo\n")
    done = user.run("config", "check", "--json", "--patch", extra, status=1)
    problems = json.loads(done.stdout)["problems"]
    assert [(p["severity"], p["code"], p["file"], p["line"], p["source"]) for p in problems] == [
        ("warning", "bad-value", str(profile), 2, "  config: {host: h, port: none}"),
        ("error", "no-target", str(profile), 3, "- id: dmeo"),
        ("error", "bad-value", str(machine), 2, "  config: {host: h, port: 0}"),
        ("error", "syntax", str(extra), 1, "[]"),
    ]
    text = user.run("--patch", extra, "config", "check", status=1).stdout
    for p in problems:
        assert (
            f"{p['message']}\n  at {p['file']}:{p['line']}\n  {p['line']:>4} | {p['source']}\n{p['fix']}\n"
            in text
        )
        assert p["fix"]


@pytest.mark.parametrize(
    ("patch", "status"),
    [
        ("- {id: ghost, disabled: true}", 1),
        ("- {id: demo, name: other, disabled: true}", 1),
        ("- {id: demo, confg: {}}", 1),
        ("- insert: [{id: x, name: not-installed}]", 1),
        ("- id: demo\n  config: {host: h, port: 1}\n  verbose: true\n", 1),
        ("- {id: demo, config: {host: h, port: !!js process.env.PORT}}", 1),
        ("- {id: demo, disabled: !!js x}", 1),
        ("- {id: demo, group: 'false'}", 1),
        ("- insert: [{id: g, group: true, config: {id: x, name: demo-plugin}}]", 1),
        ("- {id: demo, disabled: false, note: mine}", 0),
    ],
)
def test_check_fails_on_what_does_nothing_and_passes_other_warnings(user, site, patch, status):
    site.patch(patch)
    assert [problem["severity"] for problem in check(user, status)] == ["error" if status else "warning"]


def test_the_last_line_agrees_with_the_status_and_strict_fails_on_a_warning(user, site):
    site.patch("- {id: demo, disabled: false, note: mine}")
    assert user.run("config", "check").stdout.endswith("ok: no errors, 1 warning\n")
    assert "\nfailed: no errors, 1 warning" in user.run("config", "check", "--strict", status=1).stdout
    site.patch("- {id: dmeo, disabled: true}")
    assert user.run("config", "check", status=1).stdout.endswith("failed: 1 error, no warnings\n")


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        ("- {id: default-model, merge: {provider: opnai}}", "opnai"),
        ("- insert: [{id: twin, name: dsh-llm-antigravity}]", "already has a route named antigravity-local"),
    ],
)
def test_check_mounts_the_rows_and_starts_no_agy(user, patch, words):
    file = user.write("cordis.patch.yml", patch)
    [problem] = check(user, 1)
    assert words in problem["message"]
    assert (problem["file"], problem["line"]) == (str(file), 1)
    assert not user.agy.starts


def test_check_reports_a_plugin_that_fails_and_keeps_its_output_off_stdout(user, site):
    (site.folder / "demo/__init__.py").write_text(
        "import os\nos.write(1, b'noise')\nraise ValueError('no luck')"
    )
    [problem] = check(user, 1)
    assert (problem["code"], "no luck" in problem["message"]) == ("cannot-mount", True)


def test_check_passes_an_expression_that_no_row_needs(user, site):
    site.patch("- {id: demo, disabled: true, config: {host: h, port: !!js process.env.PORT}}")
    assert check(user, 0) == []


def test_check_explains_a_merge_key_and_a_switch_under_config(user, site):
    site.patch("- {id: demo, config: {host: h, port: 1, <<: {level: low}, disabled: true}}")
    merge, switch = (problem["fix"] for problem in check(user, 1))
    assert "merges nothing" in merge
    assert "beside `config`" in switch


def test_check_names_the_keys_that_an_override_drops(user, site):
    site.patch("- {id: demo, config: {host: h, port: 1, retry: {times: 1, waitMs: 2}}}")
    site.machine("- {id: demo, config: {port: 2, retry: {times: 1}}}")
    [problem] = check(user, 0)
    assert problem["message"].endswith("drops host, retry.waitMs")
    assert {place["file"] for place in problem["related"]} == {str(site.profile_patch)}


def test_every_command_notices_a_misnamed_file_unless_it_is_read(user, site):
    assert not user.run("--dump-config").stderr
    file = user.write("cordis.patch.yaml", "[]")
    assert f"{file}: this file is never read" in user.run("--dump-config").stderr
    assert [problem["code"] for problem in check(user, 1)] == ["misnamed-file"]
    site.machine_patch.symlink_to(file)
    assert check(user, 0) == []


def test_check_goes_on_without_a_bundle(user, site):
    site.profile("default", "lost", patch="[")
    lost, syntax = check(user, 1)
    manifest = site.profile_patch.with_name("profile.yml")
    assert (lost["code"], lost["file"], syntax["code"]) == ("profile", str(manifest), "syntax")
    manifest.write_text("# mine\nbundles: [demo\n")
    broken, _ = check(user, 1)
    assert (broken["file"], broken["line"]) == (str(manifest), 2)
    assert "expected ',' or ']'" in broken["message"]


def test_check_judges_the_schema_of_a_row_with_no_settings(user, site):
    site.install(
        "demo", "- insert: [{id: demo, name: demo-plugin}]", {"properties": {"k": {"minimum": "one"}}}
    )
    assert [problem["code"] for problem in check(user, 1)] == ["bad-schema"]


@pytest.mark.parametrize(
    "config",
    [
        "apiKey: [s3cret]",
        "api_key: s3cret",
        "apiKey: s3cret: x",
        "apiKey: !s3cret",
        "apiKey: *s3cret",
        "apiKey:s3cret",
        "{port: x, apiKey: s3cret}",
        "headers:\n      Auth: [s3cret]",
        "headers:\n      Auth: s3cret: x",
        "port: http://me:s3cret@h",
    ],
)
def test_check_quotes_no_secret(user, site, config):
    site.patch(f"- id: demo\n  config:\n    {config}\n")
    done = user.run("config", "check", status=1)
    assert " | " in done.stdout
    assert "s3cret" not in done.stdout + done.stderr


def test_explain_tells_who_set_a_value_and_what_it_shadows(user, site):
    profile = site.patch("- id: demo\n  config:\n    host: mine\n    port: 1\n")
    machine = site.machine("- id: demo\n  config:\n    host: ours\n")
    assert user.run("config", "explain", "demo.host").stdout == (
        f"demo.host: ours\n  set by {machine}:3\n  shadows mine, set by {profile}:3\n"
        "  shadows bundled.example, set by demo, cordis.patch.yml:5\n"
        "  shadows localhost, set by the schema's default\n  Where to connect.\n\n"
        f"demo.port, set by {profile}:4, was dropped by {machine}:2\n"
    )
    told = json.loads(user.run("config", "explain", "demo.port", "--json").stdout)
    [port] = told["settings"]
    assert (port["value"], port["default"], [old["value"] for old in port["shadows"]]) == (
        80,
        True,
        [1, 8080],
    )
    assert told["dropped"][0]["droppedBy"] == {"file": str(machine), "line": 2}


def test_explain_of_a_row_lists_every_setting_without_its_secrets(user, site):
    site.patch("- {id: demo, disabled: true, config: {apiKey: s3cret-old}}")
    site.machine(
        "- {id: demo, config: {apiKey: s3cret, port: wrong, apikey: s3cret, headers: {Auth: s3cret}}}"
    )
    text = user.run("config", "explain", "demo").stdout
    for words in (
        "inserted by demo, cordis.patch.yml:2",
        "demo.disabled: true",
        "demo.port: wrong",
        "One of: low, high",
    ):
        assert words in text
    assert "s3cret" not in text + user.run("config", "explain", "demo.headers.Auth", "--json").stdout
    assert "s3cret-old" in user.run("config", "explain", "demo.apiKey", "--show-secrets").stdout


def test_explain_suggests_the_nearest_name(user, site):
    assert "Did you mean `demo`?" in user.run("config", "explain", "dmeo.port", status=1).stderr
    assert "Did you mean `times`?" in user.run("config", "explain", "demo.retry.tims", status=1).stderr


def test_the_editors_schema_knows_each_rows_settings(user, site):
    schema = json.loads(user.run("config", "schema").stdout)
    Draft202012Validator.check_schema(schema)
    valid = Draft202012Validator(schema).is_valid
    for config, verdict in [
        ({"retry": {"times": 1}}, True),
        ({"retry": {"times": "x"}}, False),
        ({"prot": 1}, False),
    ]:
        row = {"id": "new", "name": "demo-plugin", "config": config}
        assert valid([{"id": "demo", "config": config}]) is verdict
        assert valid([{"insert": [{"group": True, "config": [row]}]}]) is verdict
    assert not valid([{"insert": [{"name": "dsh-llm-antigravity", "config": {"textOnly": "yes"}}]}])
    assert not valid([{"id": "demo", "confg": {}}])
    assert valid([{"id": "unknown", "config": {"anything": 1}}])


def test_path_lists_the_layers_in_order(user, site):
    site.patch("[ broken")
    lines = user.run("config", "path", "--patch=x.yml").stdout.splitlines()
    assert [" ".join(line.split()) for line in lines] == [
        f"bundle demo {site.folder / 'demo/cordis.patch.yml'}",
        f"profile {site.profile_patch}",
        f"machine {site.machine_patch} (absent)",
        f"patch {user.cwd / 'x.yml'} (absent)",
        *(f"{kind} {user.config / kind}" for kind in ("state", "cache")),
        f"data {user.config / 'data'} (absent)",
    ]
    assert user.run("config", "path", "state").stdout == f"{user.config / 'state'}\n"
    assert user.run("config", "path", "machine").stdout == f"{site.machine_patch}\n"


def test_the_settings_reference_is_current():
    script = runpy.run_path(str(REPOSITORY / "scripts/settings_reference.py"))
    current = script["PAGE"].read_text(encoding="utf-8") == script["page"]()
    assert current, "docs/settings.md is out of date. Run: .venv/bin/python scripts/settings_reference.py"
