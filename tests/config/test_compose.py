"""What patches do to rows."""

import pytest

from support.patches import composed, rows_of

BASE = """\
- insert:
    - {id: alpha, name: pa, disabled: true, config: {x: 1, y: 2}}
    - {id: g, group: true, disabled: true, config: [{id: child, name: pc}]}
"""


def by_id(*layers):
    return {row["id"]: row for row in rows_of(composed(BASE, *layers))}


def test_an_override_replaces_each_key_whole_and_stores_null():
    row = by_id("- {id: alpha, config: {z: 3}, disabled: null, inject: [a]}")["alpha"]
    assert row == {"id": "alpha", "name": "pa", "disabled": None, "config": {"z": 3}, "inject": ["a"]}


def test_rows_go_into_groups_and_are_found_at_any_depth():
    rows = by_id(
        "- {id: g, insert: [{id: inner, group: true}]}\n- {id: inner, insert: [{id: leaf}]}",
        "- {id: leaf, config: 1}",
    )
    assert rows["g"]["config"][1] == {"id": "inner", "group": True, "config": [{"id": "leaf", "config": 1}]}


def test_the_new_children_of_a_group_can_be_targeted_and_the_old_cannot():
    layers = "- {id: g, config: [{id: new}]}", "- {id: new, config: 1}\n- {id: child, config: 2}"
    assert by_id(*layers)["g"]["config"] == [{"id": "new", "config": 1}]
    assert composed(BASE, *layers).problems[0].message == "patch skipped: no row has the id `child`"


def test_a_replaced_group_may_bring_its_children_back():
    assert by_id("- {id: g, config: [{id: child, name: other}]}")["g"]["config"][0]["name"] == "other"


def test_a_patch_changes_only_its_target_of_rows_that_share_an_alias():
    rows = by_id(
        "- insert:\n  - {id: one, group: true, config: &rows [{name: p}]}\n"
        "  - {id: two, group: true, config: *rows}\n"
        "  - {id: data, config: [&row {id: shared}]}\n  - *row\n"
        "- {id: one, insert: [{name: q}]}\n- {id: shared, disabled: true}\n"
    )
    assert [len(rows[name]["config"]) for name in ("one", "two")] == [2, 1]
    assert (rows["data"]["config"], rows["shared"]["disabled"]) == ([{"id": "shared"}], True)


def test_ids_match_by_type():
    rows = rows_of(composed("- insert: [{id: 1}, {id: '1'}, {id: true}]\n- {id: 1.0, config: hit}"))
    assert [row.get("config") for row in rows] == ["hit", None, None]


def test_relative_names_odd_rows_and_expressions_are_left_as_written():
    rows = rows_of(composed("- insert: [{name: ./x.mjs, disabled: !!js a}, word, 0, {}]"))
    assert rows == [{"name": "./x.mjs", "disabled": {"__jsExpr": "a"}}, "word", 0, {}]


@pytest.mark.parametrize(
    "patch",
    [
        "- insert: [{id: alpha}]",
        "- insert: [{id: child}]",
        "- {id: g, insert: [{id: alpha}]}",
        "- {id: g, config: [{id: alpha}]}",
        "- insert: [{id: h, group: true, config: [{id: child}]}]",
        "- insert: [{id: h, config: [{id: alpha}]}]\n- {id: h, group: true}",
    ],
)
def test_an_id_inserted_twice_at_any_depth_is_an_error_with_both_places(patch):
    [error] = composed(BASE, patch).errors
    assert error.message.startswith("duplicate loader entry id: ")
    assert "first inserted by 0.yml:" in str(error)
    assert "inserted again by 1.yml:1" in str(error)


def test_rows_in_plain_data_are_no_rows():
    assert not composed(BASE, "- insert: [{id: h, name: 'cordis:group', config: [{id: alpha}]}]").errors


@pytest.mark.parametrize(
    ("patch", "code"),
    [
        ("- {id: ghost, config: {}}", "no-target"),
        ("- {id: g.child, config: {}}", "no-target"),
        ("- {id: ghost, insert: []}", "no-target"),
        ("- {id: alpha, insert: [{id: new}]}", "not-a-group"),
        ("- {id: alpha, name: other, config: {}}", "name-mismatch"),
        ("- {name: pa, config: {}}", "no-id"),
        ("- {id: 0, config: {}}", "no-id"),
        ("- {id: alpha}", "empty-patch"),
        ("- {insert: [], config: {}}", "ignored-key"),
    ],
)
def test_a_patch_that_cannot_apply_changes_nothing_and_says_so(patch, code):
    assert by_id(patch) == by_id()
    [warning] = composed(BASE, patch).problems
    assert (warning.code, str(warning.place)) == (code, "1.yml:1")


@pytest.mark.parametrize("word", ["no", "off", '"false"', "[]"])
def test_disabled_must_be_a_boolean(word):
    [error] = composed(BASE, f"- id: alpha\n  disabled: {word}").errors
    assert str(error).startswith("1.yml:2: `disabled` must be a boolean")
    assert "Write `true` or `false`" in error.fix


@pytest.mark.parametrize(
    "text",
    [
        "- id：alpha",
        "- id：alpha\n  disabled: true",
        "id：alpha",
        "- insert:\n  - id：new",
        "- {id: alpha, merge: x：1}",
    ],
)
def test_a_full_width_colon_is_named(text):
    assert [problem.message for problem in composed(BASE, text).problems] == [
        "a full-width colon follows the key"
    ]
