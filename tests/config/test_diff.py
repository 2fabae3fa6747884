"""`config diff`."""

import json


def test_diff_shows_what_the_users_layers_change(user, site):
    assert user.run("config", "diff").stdout == ""
    profile = site.patch(
        "- {id: demo, config: {port: 8080, level: low, retry: {times: 1}, apiKey: s3cret}}\n"
        "- insert: [{id: new, name: demo-plugin, disabled: true, config: {windows: {a: 1}}}]\n"
    )
    assert sorted(user.run("config", "diff").stdout.splitlines()) == [
        f"+ new.disabled: true  # {profile}:2",
        f"+ new.windows.a: 1  # {profile}:2",
        "+ row new (demo-plugin)",
        f"~ demo.apiKey: '' -> '***'  # {profile}:1",
        "~ demo.host: bundled.example -> localhost  # default",
        f"~ demo.retry.times: 3 -> 1  # {profile}:1",
    ]


def test_diff_of_two_profiles_sees_a_difference_that_it_masks(user, site):
    site.patch("- {id: demo, merge: {apiKey: one, extra: 1}}\n- insert: [{id: mine, name: demo-plugin}]")
    site.profile("work", "demo", patch="- {id: demo, merge: {apiKey: two}}")
    found = json.loads(user.run("config", "diff", "work", "--json").stdout)["changes"]
    assert [{key: it[key] for key in it.keys() - {"file", "line"}} for it in found] == [
        {"id": "mine", "key": None, "old": "demo-plugin"},
        {"id": "demo", "key": "apiKey", "old": "***", "new": "***"},
        {"id": "demo", "key": "extra", "old": 1},
    ]
    assert (
        "~ demo.apiKey: two -> one" in user.run("config", "diff", "work", "default", "--show-secrets").stdout
    )
    assert "there is no profile wrok" in user.run("config", "diff", "wrok", status=1).stderr


def test_a_secret_is_masked_under_a_collections_name_or_by_its_random_look(user, site):
    site.patch(
        "- id: demo\n  merge:\n    extra:\n      apiKeys:\n        openai: s3cret\n"
        "      openaiKey: s3cret0123456789abcdef\n      API_KEY_2: s3cret\n      sortKey: name\n"
    )
    for command in (["diff"], ["explain", "demo.extra"], ["explain", "demo.extra.apiKeys.openai"]):
        shown = user.run("config", *command).stdout
        assert "***" in shown
        assert "s3cret" not in shown
    assert "sortKey: name" in user.run("config", "diff").stdout
