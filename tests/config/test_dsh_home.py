"""The `config` commands on a home of the real DeepSeek Harness."""

import json

import pytest

from support.dsh import Dsh
from support.patches import dsh_dump, read

pytestmark = pytest.mark.real_dsh

SECOND_INSERT = """\
# 我的设置
- insert:
    # shorter titles
    - id: session-title  # as the README says
      name: '@deepseek-ai/dsh-session-title'
      config: {fallbackMaxWords: 3, fallbackMaxBytes: 40, maxTitleBytes: 80}
"""


class Web(Dsh):
    def config(self, *args, **options):
        return self.user.run("config", args[0], "--dsh-profile", "web", *args[1:], **options)

    def codes(self):
        return [
            it["code"] for it in json.loads(self.config("check", "--json", status=None).stdout)["problems"]
        ]

    def rows(self):
        done = dsh_dump(self.home, [], "web")
        assert (done.returncode, done.stderr) == (0, "")
        return read(done.stdout)


@pytest.fixture
def web(user):
    return Web(user, "web")


def test_a_fresh_profile_checks_clean_and_dsh_shows_what_fix_and_set_meant(web):
    assert web.config("check", "--strict").stdout == "ok: no errors, no warnings\n"
    expected, heading = web.rows(), web.patch.read_text()
    web.user.write(web.patch, heading + SECOND_INSERT)
    assert "`harness config fix --dsh-profile web` does that" in web.config("check", status=1).stdout
    web.config("fix")
    web.config("set", "agent-default-model.model", "4.1")
    web.config("set", "session-title.maxTitleBytes", "60")
    web.config("set", "--machine", "tool-web.disabled", "true")

    by_id = {row["id"]: row for row in expected}
    by_id["session-title"]["config"] |= {"fallbackMaxWords": 3, "maxTitleBytes": 60}
    by_id["agent-default-model"]["config"]["model"] = "4.1"
    by_id["tool-web"]["disabled"] = True
    assert web.rows() == expected
    text = web.patch.read_text(encoding="utf-8")
    assert all(f"#{line.partition('#')[2]}" in text for line in (heading + SECOND_INSERT).splitlines())
    assert "~ session-title.fallbackMaxWords: 5 -> 3" in web.config("diff").stdout
    assert "shadows 80, set by @deepseek-ai/dsh-base" in web.config("explain", "session-title").stdout

    web.config("unset", "agent-default-model.model")
    web.config("unset", "session-title.maxTitleBytes")
    assert "agent-default-model" not in web.patch.read_text(encoding="utf-8")
    assert {"fallbackMaxWords": 3, "fallbackMaxBytes": 40, "maxTitleBytes": 80} in [
        row.get("config") for row in web.rows()
    ]


def test_check_finds_what_dsh_passes_over_in_silence(web):
    web.rows()
    package = web.patch.with_name("package.json")
    package.write_text(package.read_text().replace('"bundles": [', '"bundles": ["gone",'))
    web.user.write(
        web.patch,
        SECOND_INSERT
        + "- {id: timer, merge: {a: 1}}\n- {id: timmer, disabled: true}\n- {id: llm, disabled: no}\n"
        "- insert: [{id: mine, name: ./mine.mjs, config: {a: !!js process.cwd()}}]\n"
        "- {id: mine, name: ./mine.mjs, disabled: true}\n"
        f"- {{id: mine, name: '{web.patch.with_name('mine.mjs').as_uri()}', disabled: false}}\n"
        "- insert: [{id: agy, name: dsh-llm-antigravity, config: {textOnly: maybe}}]\n",
    )
    assert web.codes() == [
        *("duplicate-id", "unknown-key", "no-target", "bad-disabled", "name-mismatch", "bad-value"),
        "skipped-bundle",
    ]


def test_an_empty_file_which_stops_dsh_is_repaired(web):
    web.user.write(web.patch, "# all gone\n")
    assert web.codes() == ["shape"]
    web.config("fix")
    assert web.patch.read_text() == "# all gone\n[]\n"
    assert web.rows()


def test_a_machine_setting_that_would_cost_another_profile_a_key_is_refused(web):
    web.user.run("config", "set", "--dsh-profile", "headless", "session-title.fallbackMaxWords", "2")
    refusal = web.config("set", "--machine", "session-title.maxTitleBytes", "9", status=1).stderr
    assert "in profile headless, and so change fallbackMaxWords" in refusal
    assert not (web.home / "cordis.patch.yml").exists()


def test_harness_refuses_to_live_in_dshs_home(web, user):
    web.rows()
    before = sorted(web.home.rglob("*"))
    env = {"HARNESS_HOME": str(web.home), "DSH_HOME": ""}
    for command in ("profile create web", "profile remove web", "--profile web --dump-config", "ask hi"):
        assert "--dsh-profile" in user.run(*command.split(), env=env, status=1).stderr
    web.config("check", env={"HARNESS_HOME": str(web.home)})
    assert sorted(web.home.rglob("*")) == before


def test_looking_at_a_profile_that_dsh_has_not_made_yet_creates_nothing(web):
    before = sorted(web.home.rglob("*"))
    web.config("check", "--strict")
    web.config("diff", "headless")
    assert sorted(web.home.rglob("*")) == before
    web.config("set", "session-title.maxTitleBytes", "60")
    assert next(row for row in web.rows() if row["id"] == "session-title")["config"]["maxTitleBytes"] == 60
