"""Finds what each `$ref` of a JSON Schema points to. Nothing is fetched."""

from typing import Any

from referencing import Registry, Resource
from referencing.exceptions import Unresolvable
from referencing.jsonschema import DRAFT202012, specification_with


def reference_targets(root: dict[str, Any]) -> dict[int, Any]:
    """The target of each subschema that has a `$ref`, by the subschema's `id()`. Raises `LookupError`."""
    specification = specification_with(root.get("$schema", ""), default=DRAFT202012)
    top = specification.create_resource(root)
    registry: Registry[Any] = Registry()
    waiting: list[tuple[Resource[Any], Any]] = [(top, registry.resolver_with_root(top))]
    targets: dict[int, Any] = {}
    seen: set[int] = set()
    while waiting:
        resource, resolver = waiting.pop()
        part = resource.contents
        if not isinstance(part, dict) or id(part) in seen:
            continue
        seen.add(id(part))
        waiting += ((inner, resolver.in_subresource(inner)) for inner in resource.subresources())
        if "$ref" in part:
            try:
                found = resolver.lookup(part["$ref"])
            except Unresolvable:
                raise LookupError(f"`$ref` must point inside the schema, but is {part['$ref']}") from None
            targets[id(part)] = found.contents
            waiting.append((specification.create_resource(found.contents), found.resolver))
    return targets
