"""A client's schema is judged in its own dialect, and cannot stall us: a stall fails by the time limit."""

import pytest

from harness import RouteError, check_schema, schema_violation

# A signal cannot interrupt native code.
pytestmark = pytest.mark.timeout(120, method="thread")

DRAFT_4, DRAFT_7 = "http://json-schema.org/draft-04/schema#", "http://json-schema.org/draft-07/schema#"


def nested(depth, leaf, wrap):
    for _ in range(depth):
        leaf = wrap(leaf)
    return leaf


def chain(length, link, last):
    """Definitions of which each refers to the next."""
    links = {f"d{number}": link({"$ref": f"#/$defs/d{number + 1}"}) for number in range(length)}
    return {"$defs": {**links, f"d{length}": last}, "$ref": "#/$defs/d0"}


def tagged(tag):
    fields = {"child": {"$ref": "#"}, "tag": {"const": tag}, "size": {"type": "integer"}}
    return {"type": "object", "properties": fields, "required": ["tag"]}


TREE = {"anyOf": [*map(tagged, range(6)), {"type": "null"}]}


@pytest.mark.parametrize(
    ("schema", "good", "bad"),
    [
        ({"type": ["STRING", "NULL"]}, None, 1),
        (
            {"description": None, "required": None, "properties": {"a": {"const": None}}},
            {"a": None},
            {"a": 1},
        ),
        ({"multipleOf": 0.01}, 19.99, 19.995),
        ({"type": "string", "nullable": True}, None, 1),
        ({"type": "STRING", "enum": ["a"], "nullable": True}, None, "b"),
        ({"$defs": {"a": {"type": "string"}}, "$ref": "#/$defs/a", "nullable": True}, None, 1),
        (
            {"properties": {"nullable": {"const": {"type": "A"}}}},
            {"nullable": {"type": "A"}},
            {"nullable": 1},
        ),
        ({"pattern": r"^\p{L}+$"}, "Zoë", "Z0"),
        ({"pattern": r"^[\w-.]+$"}, "a-b.c", "a,b"),
        ({"pattern": r"^[.-\d\p{L}-_]+\@\:{x}$"}, "é-1_@:{x}", "/@:{x}"),
        ({"pattern": r"\A(?P<year>\d{4})\Z"}, "2027", "20277"),
        ({"pattern": r"^(?!\.)[^]+$"}, "a\n", ".a"),
        ({"pattern": "(?#only Python reads this", "maxLength": 1}, "a", "ab"),
        ({"patternProperties": {r"^[\w-.]+$": {}}, "additionalProperties": False}, {"a-b": 1}, {"a b": 1}),
        ({"pattern": "^([A-Za-z0-9]+ ?)*$"}, "word " * 50, "word " * 50 + "."),
        ({"pattern": r"^((?=a)a+)+\1$"}, "aa", "a" * 80 + "."),
        ({"minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"$schema": DRAFT_4, "minimum": 1, "exclusiveMinimum": True}, 2, 1),
        ({"items": [{"type": "string"}]}, ["a", 1], [1]),
        ({"$schema": DRAFT_7, "type": "string", "format": "email"}, "unchecked", 1),
        ({"$schema": "urn:a-dialect-of-its-own", "type": "string"}, "a", 1),
        ({"$defs": {"Page[A b]": {"type": "string"}}, "$ref": "#/$defs/Page[A b]"}, "a", 1),
        ({"description": "\ud83d", "maxLength": 2}, "a\ud83d", "ab\ud83d"),
        ({}, 1.5, float("nan")),
        ({"$ref": "#", "type": "string"}, "a", 1),
        (
            nested(100, {"type": "null"}, lambda inner: {"properties": {"a": inner}}),
            {},
            nested(100, 1, lambda a: {"a": a}),
        ),
        (TREE, *(nested(40, leaf, lambda child: {"child": child, "tag": 5}) for leaf in (None, 1))),
        (chain(60, lambda next: {"anyOf": [next, next]}, {"type": "string"}), "a", 1),
        (chain(60, lambda next: {"allOf": [next, next]}, {"items": {"type": "string"}}), ["a"], ["a", 1]),
        (
            {"items": {"$ref": "#"}},
            nested(150, [], lambda item: [item]),
            nested(100_000, [], lambda item: [item]),
        ),
    ],
    ids=lambda _: "",
)
def test_a_schema_takes_what_its_client_means_and_no_more(schema, good, bad):
    assert schema_violation(schema, good) is None
    assert schema_violation(schema, bad).startswith("$")


@pytest.mark.parametrize(
    ("value", "reason"),
    [
        ({"tag": 4, "size": "big"}, '$.size: "big" is not of type "integer"'),
        ({"tag": 1, "child": {"tag": 3, "size": 1.5}}, '$.child.size: 1.5 is not of type "integer"'),
        ({}, '$: "tag" is a required property'),
    ],
)
def test_the_reason_comes_from_the_alternative_that_was_meant(value, reason):
    assert schema_violation(TREE, value) == reason


def test_a_reason_is_short_and_finds_the_last_of_many_items():
    schema = {"$defs": {"n": {"type": "integer"}}, "items": {"$ref": "#/$defs/n"}}
    reason = schema_violation(schema, [*range(5000), "x" * 100_000])
    assert reason.startswith("$[5000]: ")
    assert reason.endswith('is not of type "integer"')
    assert len(reason) < 500


@pytest.mark.parametrize(
    ("schema", "said"),
    [
        ({"type": "objet"}, r"not a valid JSON Schema at \$.type"),
        ({"$ref": "#/$defs/absent"}, "does not hold"),
        ({"$ref": "other.json"}, "does not hold"),
        (nested(400, {}, lambda inner: {"items": inner}), "too deeply"),
        (nested(100_000, {}, lambda inner: {"items": inner}), "too deeply"),
        (chain(5000, lambda next: next, {}), "Simplify"),
    ],
    ids=lambda _: "",
)
def test_an_unusable_schema_is_an_invalid_request(schema, said):
    with pytest.raises(RouteError, match=f"INVALID_REQUEST.*{said}"):
        check_schema(schema)


def test_no_schema_overflows_the_native_stack():
    schema = chain(
        95, lambda next: {"allOf": [next], "maxItems": 1}, {"items": {"$ref": "#"}, "type": "array"}
    )
    assert schema_violation(schema, nested(100, [], lambda item: [item])) is None
    assert schema_violation(schema, nested(100, "x" * 400_000, lambda item: [item]))
    with pytest.raises(RouteError, match="too intricate"):
        schema_violation(schema, nested(190, [], lambda item: [item]))
