"""What a plugin offers, as far as its source tells. Nothing here imports it."""

import ast
from importlib.machinery import PathFinder
from importlib.util import find_spec
from pathlib import Path

_COMMAND_FIELDS = ("name", "help", "module")


def source_file(target: str) -> Path | None:
    """The source of the module that an entry point names, if it has one."""
    top, *inner = target.partition(":")[0].split(".")
    try:
        spec = find_spec(top)
    except (ImportError, ValueError):
        return None
    for name in inner:
        spec = spec and PathFinder.find_spec(name, list(spec.submodule_search_locations or ()))
    return Path(spec.origin) if spec and spec.origin and spec.origin.endswith(".py") else None


def may_implement(target: str, hook: str) -> bool:
    """Whether a plugin that cannot be imported might have this hook. In doubt, it might."""
    file = source_file(target)
    try:
        source = file.read_bytes() if file else None
    except OSError:
        return True
    return source is None or hook.encode() in source or b"import *" in source or not target.endswith(":")


def declared_commands(source: bytes) -> list[tuple[str, str, str]]:
    """The name, help and module of each `Command(...)` that is written out in plain strings."""
    if b"register_commands" not in source:
        return []
    try:
        calls = [node for node in ast.walk(ast.parse(source)) if isinstance(node, ast.Call)]
    except (SyntaxError, ValueError):
        return []  # Mounting the row reports it.
    commands = []
    for call in sorted(calls, key=lambda call: (call.lineno, call.col_offset)):
        if ast.unparse(call.func).rpartition(".")[2] == "Command":
            given = dict(zip(_COMMAND_FIELDS, call.args, strict=False))
            given |= {str(keyword.arg): keyword.value for keyword in call.keywords}
            match [given.get(field) for field in _COMMAND_FIELDS]:
                case [ast.Constant(str(name)), ast.Constant(str(text)), ast.Constant(str(module))]:
                    commands.append((name, text, module))
    return commands
