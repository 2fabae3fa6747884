"""Settings that come from environment variables."""

import json

import pytest

from harness.profiles.load import load
from harness.profiles.profile import Selection

DEFAULT = Selection("default")


@pytest.fixture
def rows(site, monkeypatch):
    def loaded(key, code, value=None):
        monkeypatch.delenv("V", raising=False)
        if value is not None:
            monkeypatch.setenv("V", value)
        setting = {key: {"__jsExpr": code}}
        site.patch(json.dumps([{"id": "demo"} | (setting if key == "disabled" else {"merge": setting})]))
        return load(DEFAULT).rows

    return loaded


@pytest.mark.parametrize(
    ("key", "code", "value", "expected"),
    [
        ("host", "process.env.V", "010", "010"),
        ("host", "process.env.V", "a: [b\n# c", "a: [b\n# c"),
        ("port", "process.env.V", "81", 81),
        ("port", "process.env['V'] ?? 82", None, 82),
        ("port", 'process.env["V"] || "83"', "", 83),
        ("port", "process.env.V ?? undefined", None, 80),
        ("host", "process.env.V ?? 'x'", "", ""),
        ("host", r"process.env.V??'it\'s \u4e2d\n'", None, "it's 中\n"),
        ("host", "process.env.V ?? 5", None, "5"),
        ("verbose", "process.env.V ?? true", "false", False),
        ("level", "process.env.V", "high", "high"),
        ("args", "process.env.V", '["a", "b"]', ["a", "b"]),
        ("retry", "process.env.V", "{times: 9}", {"times": 9, "waitMs": 0.5}),
        ("extra", "process.env.V", "1", "1"),
        ("extra", "process.env.V ?? 1", None, 1),
    ],
)
def test_the_schema_types_a_variable_or_its_fallback(rows, key, code, value, expected):
    [row] = rows(key, code, value)
    assert (row.obstacle, row.config[key]) == ("", expected)


@pytest.mark.parametrize(
    ("key", "code", "value", "words"),
    [
        ("host", "process.env.V", None, "demo.host reads the environment variable V, which is not set"),
        (
            "port",
            "process.env.V",
            "s3cret",
            "demo.port must be an integer\nIts value comes from the environment variable V",
        ),
        ("args", "process.env.V", "[s3cret", "demo.args must be a list"),
        ("retry", "process.env.V", "{s3cret: 1}", "variable V"),
        ("windows", "process.env.V", "{s3cret: x}", "a value in demo.windows must be an integer"),
        ("level", "process.env.V", "s3cret", "must be one of low, high"),
        ("disabled", "process.env.V", "s3cret", "Set it to `true` or `false`"),
        ("host", "process.env.V ?? process.cwd()", "s3cret", "needs JavaScript"),
        ("host", "process.env.V ?? `${x}`", "s3cret", "needs JavaScript"),
        ("host", "process.env.V ?? 'a' + 'b'", "s3cret", "needs JavaScript"),
    ],
)
def test_a_row_without_a_usable_value_names_the_variable_and_not_its_value(rows, key, code, value, words):
    [row] = rows(key, code, value)
    assert words in row.obstacle
    assert "s3cret" not in row.obstacle


def test_a_variable_switches_a_row_at_each_start(rows):
    code = "process.env.V ?? false"
    assert [len(rows("disabled", code, value)) for value in ("true", "false", None, "true")] == [0, 1, 1, 0]


def test_a_row_that_does_not_run_still_has_plain_settings(site):
    merge = "merge: {host: !!js process.env.UNSET ?? 'h', port: !!js process.env.UNSET}"
    site.patch(f"- {{id: demo, disabled: true, {merge}}}")
    [row] = load(DEFAULT).disabled_rows
    assert (row.config["host"], row.config["port"], row.obstacle) == ("h", 80, "")


def test_no_output_and_no_file_holds_the_value(user, site, monkeypatch):
    site.patch("- {id: demo, merge: {apiKey: s3cret-old}}")
    load(DEFAULT)
    site.patch(
        "- id: demo\n  merge:\n    apiKey: !!js process.env.V ?? 's3cret-fallback'\n"
        "    host: !!js process.env.V\n    headers: {Auth: !!js process.env.V}\n"
    )
    monkeypatch.setenv("V", "s3cret")
    assert load(DEFAULT).rows[0].config["headers"] == {"Auth": "s3cret"}
    for command in (["--dump-config"], ["config", "explain", "demo"], ["config", "diff"]):
        shown = user.run(*command, env={"V": "s3cret"}).stdout
        assert "s3cret" not in shown
        assert "!!js 'process.env.V ?? ''***'''" in shown
        assert "Auth: !!js 'process.env.V'" in shown
    cached = [file.read_bytes() for file in (user.config / "cache/config").iterdir()]
    assert cached
    assert not any(b"s3cret" in data for data in cached)


@pytest.mark.parametrize(
    "text",
    ["${HTTPS_PROXY}", "$HTTPS_PROXY", "%HTTPS_PROXY%", "process.env.HTTPS_PROXY", "http://${HTTPS_PROXY}:1"],
)
def test_another_programs_spelling_of_a_variable_is_caught(site, text):
    site.patch(
        json.dumps(
            [
                {
                    "id": "demo",
                    "merge": {"proxy": text, "apiKey": "$ECRET", "extra": "It costs $5, or ${X} more"},
                }
            ]
        )
    )
    loaded = load(DEFAULT)
    assert "write `!!js process.env.HTTPS_PROXY`" in loaded.rows[0].obstacle
    assert loaded.warnings == ()


def test_check_fails_on_a_shell_variable_and_fix_respells_it(user):
    file = user.write(
        "cordis.patch.yml", "- id: llm-antigravity\n  merge:\n    proxy: ${HTTPS_PROXY}  # mine\n"
    )
    assert "write `!!js process.env.HTTPS_PROXY`" in user.run("config", "check", status=1).stdout
    done = user.run("config", "fix", env={"HTTPS_PROXY": "http://127.0.0.1:9"})
    assert "config check` to test the rows too" in done.stderr
    assert file.read_text().endswith("proxy: !!js 'process.env.HTTPS_PROXY'  # mine\n")


def test_check_and_fix_name_the_variable_where_a_plugin_quotes_its_value(user):
    user.write("cordis.patch.yml", "- {id: default-model, merge: {provider: !!js process.env.V}}")
    for command in ("check", "fix"):
        done = user.run("config", command, env={"V": "s3cret"}, status=1)
        assert "the default route $V " in done.stdout + done.stderr
        assert "s3cret" not in done.stdout + done.stderr


def test_check_reports_a_row_that_cannot_start_once_and_not_for_each_alias(user):
    user.write(
        "cordis.patch.yml",
        "- {id: llm-antigravity, merge: {proxy: !!js process.env.UNSET}}\n"
        "- {id: aliases, merge: {models: {a: antigravity-local/x, b: antigravity-local/y}}}\n",
    )
    report = json.loads(user.run("config", "check", "--json", status=1).stdout)
    assert [problem["code"] for problem in report["problems"]] == ["unset-variable"]
