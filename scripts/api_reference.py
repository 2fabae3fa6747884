"""Writes docs/api.md from the source of everything that `harness` exports."""

import ast
import inspect
from importlib import import_module
from pathlib import Path

import harness
from harness.host import hooks

PAGE = Path(__file__).parents[1] / "docs" / "api.md"
HEAD = """\
# API reference

The hooks, and everything that `harness` exports. Import each name from `harness` itself: the modules
inside it may move. [Writing a plugin](writing-a-plugin.md) shows them in use.

This page is generated from the source by `python scripts/api_reference.py`.
"""


def page():
    hook_names = [name for name in vars(hooks) if name.startswith("register_")]
    parts = [HEAD, "## Hooks\n", fenced(outline(hooks, name) for name in hook_names)]
    for module_name, names in harness._EXPORTS.items():
        module = import_module(f"harness.{module_name}")
        title = ", ".join(f"`{name}`" for name in names.split())
        parts += [f"## {title}\n", fenced(outline(module, name) for name in names.split())]
    return "\n".join(parts)


def fenced(outlines):
    return "```python\n" + "\n\n".join(outlines) + "\n```\n"


def outline(module, name):
    """The definition of a name as its source has it, without bodies and private members."""
    source = inspect.getsource(module)
    node = next(node for node in ast.parse(source).body if name_of(node) == name)
    return "\n".join(lines_of(node, source.splitlines()))


def name_of(node):
    match node:
        case ast.Assign(targets=[ast.Name(name)]) | ast.AnnAssign(target=ast.Name(name)):
            return name
    return getattr(node, "name", "")


def attributes(constructor, source):
    """The public attributes that a constructor sets, each under its comment."""
    for node in constructor.body:
        match node:
            case ast.Assign(targets=[ast.Attribute(attr=name)]) | ast.AnnAssign(ast.Attribute(attr=name)):
                if not name.startswith("_"):
                    comments = (line.strip() for line in lines_of(node, source) if "#:" in line)
                    yield from (f"    {line}" for line in (*comments, name))


def lines_of(node, source):
    start = node.lineno - 1
    if isinstance(node, ast.Assign | ast.AnnAssign):
        while source[start - 1].lstrip().startswith("#:"):
            start -= 1
        return source[start : node.end_lineno]
    shown = [
        source[decorator.lineno - 1]
        for decorator in node.decorator_list
        if not ast.unparse(decorator).startswith(("dataclass", "hookspec", "lru_cache"))
    ]
    end = node.body[0].end_lineno if ast.get_docstring(node) else node.body[0].lineno - 1
    shown += [
        line.partition("  # noqa")[0] for line in source[start:end] if not line.lstrip().startswith("#")
    ]
    if isinstance(node, ast.ClassDef):
        for member in node.body:
            if name_of(member) == "__init__":
                shown += ["", *lines_of(member, source), *attributes(member, source)]
            elif name_of(member)[:1].isalpha():
                shown += [""] * hasattr(member, "body") + lines_of(member, source)
    return (
        shown
        if ast.get_docstring(node) or isinstance(node, ast.ClassDef)
        else [*shown[:-1], f"{shown[-1]} ..."]
    )


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8", newline="\n")
