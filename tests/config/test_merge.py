"""`merge`, and the keys that a `config` drops."""

import asyncio
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from jsonschema import Draft202012Validator

from harness import open_host
from harness.profiles.load import load
from harness.profiles.profile import Selection
from support.patches import composed, rows_of
from support.user import eventually

DEFAULT = Selection("default")
SCALARS = st.none() | st.integers(0, 2) | st.lists(st.none() | st.integers(0, 1), max_size=2)
KEYS = st.sampled_from("abc")
MAPPINGS = st.dictionaries(
    KEYS, st.recursive(SCALARS, lambda inner: st.dictionaries(KEYS, inner), max_leaves=5)
)


def rfc_7396(target, patch):
    if not isinstance(patch, dict):
        return patch
    result = dict(target) if isinstance(target, dict) else {}
    for key, value in patch.items():
        if value is None:
            result.pop(key, None)
        else:
            result[key] = rfc_7396(result.get(key), value)
    return result


@settings(max_examples=100)
@given(MAPPINGS, st.lists(MAPPINGS, max_size=3))
def test_merge_is_json_merge_patch(config, merges):
    base = json.dumps([{"insert": [{"id": "a", "config": config}]}])
    [row] = rows_of(composed(base, *(json.dumps([{"id": "a", "merge": merge}]) for merge in merges)))
    for merge in merges:
        config = rfc_7396(config, merge)
    assert row == {"id": "a", "config": config}


def test_null_gives_the_default_and_a_dump_names_each_keys_own_line(user, site):
    profile = site.patch("- id: demo\n  merge:\n    retry: {times: 1}\n")
    machine = site.machine(
        "- id: demo\n  merge:\n    port: null\n    retry: {waitMs: 2}\n- id: demo\n  merge:\n"
    )
    done = user.run("--dump-config")
    for line in (
        "bundled.example  # demo, cordis.patch.yml:5",
        f"1  # {profile}:3",
        f"2  # {machine}:4",
        "80  # default",
    ):
        assert f": {line}\n" in done.stdout
    assert done.stderr == ""
    told = user.run("config", "explain", "demo").stdout
    assert f"demo.port: 80\n  set by the schema's default\n  reset by {machine}:3\n  shadows 8080" in told
    assert f"  set by {machine}:4\n  merged over {{times: 1}}, set by {profile}:3\n" in told


@pytest.mark.parametrize(
    ("patch", "words"),
    [
        ("- {id: a, merge: [x]}", "`merge` must be a mapping"),
        ("- {id: a, merge: !!js x}", "`merge` must be a mapping"),
        ("- {id: g, merge: {k: 1}}", "is a group"),
        ("- insert: [{id: b, disabled: true, merge: {k: 1}}]", "no effect on an inserted row"),
    ],
)
def test_a_merge_that_cannot_apply_says_so(patch, words):
    [problem] = composed("- insert: [{id: a, disabled: true}, {id: g, group: true}]", patch).problems
    assert words in problem.message


def test_the_editors_schema_takes_a_partial_merge_and_null(user, site):
    login = {"type": "object", "required": ["user", "port"], "properties": {"port": {"type": "integer"}}}
    properties = {"login": {"$ref": "login.json"}, "more": {"items": {"$ref": "login.json"}}}
    schema = {
        "$id": "https://example.com/demo.json",
        "properties": properties,
        "$defs": {"l": login | {"$id": "login.json"}},
    }
    site.install("demo", "- insert: [{id: demo, name: demo-plugin}]", schema)
    valid = Draft202012Validator(json.loads(user.run("config", "schema").stdout)).is_valid
    for settings_, in_merge in [
        ({"login": {"port": 1}}, True),
        ({"login": {"port": None}}, True),
        ({"login": None}, True),
        ({"login": {"port": "x"}}, False),
        ({"more": [{"port": 1}]}, False),
    ]:
        assert valid([{"id": "demo", "merge": settings_}]) is in_merge, settings_
        assert not valid([{"id": "demo", "config": settings_}])


@pytest.mark.parametrize(
    ("profile", "machine", "starts", "warned"),
    [
        ("merge: {proxy: p}", "config: {level: high}", False, None),
        ("config: {proxy: p}", "config: null", False, None),
        ("merge: {env: {A: a}}", "config: {env: {B: b}}", False, None),
        ("merge: {proxy: !!js process.env.HOME}", "config: {}", False, None),
        ("merge: {proxy: p}", "merge: {level: high}", True, None),
        ("merge: {proxy: p}", "config: {proxy: ''}", True, None),
        ("merge: {proxy: p}", "config: {}, merge: {proxy: null}", True, None),
        ("merge: {env: {A: a}}", "config: {env: {}}", True, None),
        ("merge: {proxy: ''}", "config: {}", True, "drops proxy"),
        ("merge: {level: high}", "config: {port: 1}", True, "drops level\n"),
    ],
)
def test_a_dropped_key_is_never_silent_and_a_guarded_one_stops_its_row(
    site, profile, machine, starts, warned
):
    site.patch(f"- {{id: demo, {profile}}}")
    site.machine(f"- {{id: demo, {machine}}}")
    loaded = load(DEFAULT)
    assert ("Write `merge:`" in loaded.rows[0].obstacle) is not starts
    assert [warned in warning for warning in loaded.warnings] == ([True] if warned else [])


def test_replacing_a_group_drops_its_members_keys_too(site):
    group = "config: [{id: in, name: demo-plugin}]"
    site.patch(f"- insert: [{{id: g, group: true, {group}}}]\n- {{id: in, merge: {{proxy: p}}}}")
    site.machine(f"- {{id: g, {group}}}")
    assert "drops proxy" in load(DEFAULT).rows[1].obstacle


def test_no_call_goes_out_without_the_dropped_proxy(user):
    user.run("config", "set", "llm-antigravity.proxy", "http://127.0.0.1:9")
    machine = user.write("cordis.patch.yml", "- id: llm-antigravity\n  config: {effort: high}\n")
    assert "drops proxy" in user.run("ask", "hello", status=1).stderr
    assert not user.agy.starts
    dump = user.run("--dump-config", "--no-defaults", "--format=json")
    assert {"effort": "high"} in [row.get("config") for row in json.loads(dump.stdout)]
    assert "drops proxy" in dump.stderr
    machine.write_text(machine.read_text().replace("config", "merge"))
    user.run("ask", "hello")
    assert user.agy.starts


@pytest.mark.anyio
async def test_a_running_host_takes_up_a_merge_and_keeps_its_proxy_against_a_drop(user, caplog):
    def config():
        return host.context("llm-antigravity").config

    user.write(
        "profiles/default/cordis.patch.yml", "- {id: llm-antigravity, merge: {proxy: 'http://127.0.0.1:9'}}"
    )
    async with open_host(long_lived=True) as host:
        user.write("cordis.patch.yml", "- {id: llm-antigravity, merge: {effort: high}}")
        await asyncio.to_thread(eventually, lambda: config()["effort"] == "high")
        user.configure(effort="low")
        await asyncio.to_thread(eventually, lambda: "the last good config stays" in caplog.text)
        assert (config()["proxy"], config()["effort"]) == ("http://127.0.0.1:9", "high")


@pytest.mark.parametrize(
    ("lower", "higher", "blocked"),
    [
        ("config: !!js process.env.V", "{port: 1}", True),
        ("merge: {env: !!js process.env.V}", "{env: {b: c}}", True),
        ("merge: {windows: !!js process.env.V}", "{windows: {b: 2}}", False),
    ],
)
def test_a_merge_into_a_value_from_the_environment_is_no_silent_drop(site, lower, higher, blocked):
    site.patch(f"- {{id: demo, {lower}}}")
    site.machine(f"- {{id: demo, merge: {higher}}}")
    profile = load(DEFAULT)
    assert bool(profile.rows[0].obstacle) == blocked
    assert "replaces it instead of adding to it" in (profile.rows[0].obstacle or profile.warnings[0])


def test_a_misspelt_reset_is_named(site):
    site.patch("- {id: demo, merge: {proxy: 'http://p:1'}}")
    site.machine("- {id: demo, merge: {proxxy: null, retry: {time: null}, env: {any: null}, level: null}}")
    first, second = load(DEFAULT).warnings
    assert "demo.proxxy, so this null resets nothing" in first
    assert "Did you mean `proxy`?" in first
    assert "demo.retry.time," in second


def test_a_row_in_a_replaced_group_is_not_told_to_merge(site):
    member = "{id: in, name: demo-plugin, config: {%s}}"
    site.patch(f"- insert: [{{id: g, group: true, config: [{member % 'proxy: p'}]}}]")
    site.machine(f"- {{id: g, config: [{member % 'port: 1'}]}}")
    assert load(DEFAULT).rows[1].obstacle.endswith("Restate here each key that should stay.")
