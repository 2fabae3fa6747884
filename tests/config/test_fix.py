"""`config fix`."""

import json

import pytest


def test_fix_turns_a_duplicate_insert_into_an_override(user):
    before = (
        "# from the README\n- insert:\n    - id: llm-antigravity\n      name: dsh-llm-antigravity\n"
        "      config:\n        proxy: 'http://me:s3cret@h:1'  # 代理\n"
    )
    file = user.write("cordis.patch.yml", before)
    trial = user.run("config", "fix", "--dry-run")
    assert file.read_text() == before
    done = user.run("config", "fix")
    assert done.stdout == trial.stdout
    assert "\n-- insert:\n" in done.stdout
    assert "\n+- id: llm-antigravity\n" in done.stdout
    assert "s3cret" not in done.stdout
    assert (
        file.read_text()
        == "# from the README\n- id: llm-antigravity\n  config:\n    proxy: 'http://me:s3cret@h:1'  # 代理\n"
    )
    assert user.run("config", "fix").stderr == "nothing to fix\n"


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("# c\n[]  # d\n- id: demo\n  disabled: true\n", "# c\n# d\n- id: demo\n  disabled: true\n"),
        ("# c\r\nid: demo\r\ndisabled: true\r\n", "# c\r\n- id: demo\r\n  disabled: true\r\n"),
        ("- insert:\n  - {id: demo, name: demo-plugin}\n", "[]\n"),
        ("[{insert: [{id: demo, disabled: true}]}]", "[{id: demo, disabled: true}]"),
        (
            "- insert:\n  - {id: a, name: demo-plugin}\n\n"
            "  # mine\n  - id: demo\n    disabled: true\n  - {id: b, name: demo-plugin}\n",
            "- insert:\n  - {id: a, name: demo-plugin}\n\n  - {id: b, name: demo-plugin}\n"
            "# mine\n- id: demo\n  disabled: true\n",
        ),
        (
            "- {id: demo, config: {Host: '1', port: '2', VERBOSE: 'true'}}",
            "- {id: demo, config: {host: '1', port: 2, verbose: true}}",
        ),
    ],
    ids=["after []", "no dash", "bare duplicate", "flow", "among others", "spelling"],
)
def test_fix_repairs_what_can_mean_only_one_thing(user, site, before, after):
    site.patch(before)
    user.run("config", "fix")
    assert site.profile_patch.read_bytes().decode() == after


@pytest.mark.parametrize(
    "text",
    [
        "- insert: [{id: demo, name: another-plugin}]",
        "- {id: demo, disabled: no}",
        "- {id: demo, disabled: true}\n- insert: [{id: demo, name: demo-plugin}]",
        "- {id: demo, config: {prot: 1}}",
        "- id: demo\n\tdisabled: true\n",
    ],
)
def test_fix_leaves_what_is_ambiguous(user, site, text):
    site.patch(text)
    assert "These need you to decide" in user.run("config", "fix", status=1).stderr
    assert site.profile_patch.read_text() == text


@pytest.mark.parametrize("style", ["block", "one insert", "json"])
def test_fix_repairs_many_mistakes_at_once(user, site, style):
    def rows(**config):
        return [
            {"id": f"r{n}", "name": "demo-plugin", "config": {"port": n + 1} | config} for n in range(200)
        ]

    site.patch(json.dumps([{"insert": rows()}]))
    again = [f"    # about {row['id']}\n    - {json.dumps(row)}\n" for row in rows(Verbose="true")]
    texts = {
        "block": "".join(f"- insert:\n{row}" for row in again),
        "one insert": "- insert:\n" + "".join(again),
        "json": json.dumps([{"insert": rows(Verbose="true")}]),
    }
    file = user.write("extra.yml", texts[style])
    user.run("config", "fix", "--patch", file)
    assert site.rows("--no-defaults", "--patch", file)[1:] == rows(verbose=True)
    assert file.read_text().count("#") == texts[style].count("#")
    assert style != "json" or len(json.loads(file.read_text())) == 200


def test_fix_mends_the_rest_where_an_alias_ties_one_mistake_down(user, site):
    site.patch(
        "- {id: demo, merge: &m {Port: 1}}\n- insert: [{id: x, disabled: true, config: *m}]\n"
        "- {id: demo, merge: {Level: high}}\n"
    )
    assert "unknown setting demo.Port" in user.run("config", "fix", status=1).stderr
    assert site.profile_patch.read_text().endswith("{level: high}}\n")


def test_fix_names_the_keys_that_its_override_drops(user, site):
    site.patch("- insert: [{id: demo, name: demo-plugin, config: {port: 1}}]")
    assert "drops host" in user.run("config", "fix").stderr


def test_fix_keeps_a_machine_insert_that_another_profile_lives_on(user, site):
    text = "- insert: [{id: demo, name: demo-plugin}]"
    site.machine(text)
    site.profile("bare")
    assert "the only insert of demo in profile bare" in user.run("config", "fix", status=1).stderr
    assert site.machine_patch.read_text() == text
