"""The editor under `config set`, `config fix` and `connect dsh`."""

import json
import re

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness.config.document import EditRefused, PatchDocument
from harness.config.values import Layer, Scope, is_js, plain, same
from harness.profiles.patchfile import edit_file
from support.values import keys, values

ROW = {"id": "new", "name": "plugin", "config": {"args": ["-x"]}}
ROW_TEXT = "- insert:\n    - id: new\n      name: plugin\n      config:\n        args:\n          - '-x'\n"
STYLES = {
    "block": """\
# heading 中文😀

# about a
- id: a  # c1
  config:   # c2
    one: 'single'  # c3
    # c4
    two: "double"
    list:
      - x  # c5
      - {k: 1}
    flush:
    - 1
    - 2
    text: | # c6
      # not a comment
      body
    empty:
    code: !!js a + b
      # c7
- config: {k: [1, 2], e: {}}  # c8
  id: b
-   # c9
    insert:
    -   id: c
# end""",
    "flow": """\
[  # c1
  {id: a, config: {x: 1, y: [a, b,]}},  # c2
  {
    id: b,  # c3
    config: {url: 'http://h'}  # c4
  }
]
""",
    "json": json.dumps([{"id": "a", "config": {"x": 1, "y": ["a"]}}, {"id": "b", "config": {}}], indent=2),
    "pure parser": "  - id: a # c1\n    name: {n: a:b}\n    config:\n    other:\n      - 1\n      -\n",
}
STYLES["crlf"] = STYLES["block"].replace("\n", "\r\n")


def document(text):
    return PatchDocument(text, Layer(Scope.PATCH))


def routes(value, route=()):
    if isinstance(value, dict | list) and not is_js(value):
        for step, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield (*route, step)
            yield from routes(item, (*route, step))


@pytest.mark.parametrize("style", STYLES)
@settings(max_examples=100)
@given(data=st.data())
def test_any_run_of_edits_gives_the_values_asked_for_and_keeps_every_comment(style, data):
    edited = document(STYLES[style])
    model = plain(edited.patches)
    for _ in range(3):
        route = data.draw(st.sampled_from([*routes(model)] or [None]))
        if route is None:
            break
        holder = model
        for step in route[:-1]:
            holder = holder[step]
        value = data.draw(values) if len(route) > 1 else {"id": "z"}
        action = data.draw(st.sampled_from(["put", "add", "remove"]))
        if action == "remove":
            edited = edited.remove(route)
            del holder[route[-1]]
        elif action == "add" and isinstance(holder, list):
            index = route[-1] + data.draw(st.integers(0, 1))
            edited = edited.insert((*route[:-1], index), value)
            holder.insert(index, value)
        else:
            step = data.draw(keys) if action == "add" else route[-1]
            edited = edited.put((*route[:-1], step), value)
            holder[step] = value
        assert same(document(edited.text).patches, model)
    assert set(re.findall(r"# c\d", STYLES[style])) <= set(re.findall(r"# c\d", edited.text))
    if style == "crlf":
        assert "\n" not in edited.text.replace("\r\n", "")


@pytest.mark.parametrize(
    ("key", "value", "old", "new"),
    [
        ("one", "it's", "'single'  # c3", "'it''s'  # c3"),
        ("two", "new", '"double"', '"new"'),
        ("empty", 3, "empty:\n", "empty: 3\n"),
        ("list", ["x", "y"], "      - {k: 1}\n", "      - 'y'\n"),
        ("added", True, "# c7\n", "# c7\n    added: true\n"),
    ],
)
def test_an_edit_touches_only_its_own_characters(key, value, old, new):
    assert document(STYLES["block"]).put((0, "config", key), value).text == STYLES["block"].replace(old, new)


def test_a_json_file_stays_json():
    text = document(STYLES["json"]).put((1, "config", "k"), ["v"]).append(ROW).remove((0, "config", "y")).text
    assert json.loads(text) == [{"id": "a", "config": {"x": 1}}, {"id": "b", "config": {"k": ["v"]}}, ROW]


def test_a_row_replaces_the_empty_list_and_leaves_it_again(tmp_path):
    file = tmp_path / "cordis.patch.yml"
    file.write_text("# mine\n[]\n")
    assert edit_file(file, lambda old: old.insert((0,), {"insert": [ROW]}))
    assert file.read_text() == "# mine\n" + ROW_TEXT
    assert edit_file(file, lambda old: old.remove_inserted(old.find_inserted("new")))
    assert file.read_text() == "# mine\n[]\n"
    assert not edit_file(file, lambda old: old)


def test_a_patch_put_first_does_not_part_a_comment_from_its_patch():
    text = document("# heading\n\n# about a\n- id: a\n").insert((0,), {"insert": [ROW]}).text
    assert text == f"# heading\n\n{ROW_TEXT}# about a\n- id: a\n"


@pytest.mark.parametrize("text", ["", "# only", "---\n", "--- []\n", "null\n", "[ ] # none\n"])
def test_every_spelling_of_no_patches_takes_a_first_one(text):
    assert document(text).append({"id": "a"}).patches == [{"id": "a"}]


def test_an_alias_is_written_out_but_its_anchor_is_not_changed_under_it():
    shared = document("- id: a\n  config: &both {k: 1}\n- id: b\n  config: *both\n")
    assert [patch["config"]["k"] for patch in shared.put((1, "config", "k"), 2).patches] == [1, 2]
    with pytest.raises(EditRefused, match="alias"):
        shared.put((0, "config", "k"), 2)
