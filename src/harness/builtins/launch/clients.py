"""A client's description, and the command line, environment and files that it gives for one launch."""

import json
import os
import re
import shutil
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from harness import HarnessError

#: What the placeholders of a description stand for, by name.
Values = Mapping[str, str | int]
_PLACEHOLDER = re.compile(r"\{(url|key|model|small|window|output|folder)(:json)?\}")


@dataclass(frozen=True, slots=True)
class Client:
    """A program that `harness launch` can point at a gateway. The schema of `clients` describes its keys."""

    name: str
    description: Mapping[str, Any]

    @classmethod
    def named(cls, name: str, configured: Mapping[str, Any]) -> "Client":
        """A built-in client with the user's changes, or one that the setting `clients` adds."""
        from ruamel.yaml import YAML

        known = _merged(YAML(typ="safe").load(Path(__file__).with_name("clients.yml")), configured)
        if name not in known:
            raise HarnessError(f"there is no client {name!r}. Choose one of {', '.join(known)}.")
        return cls(name, known[name])

    def executable(self) -> str:
        """Raises `HarnessError`, with the way to install it, for a client that is missing."""
        command: str = os.path.expanduser(self.description.get("command", self.name))
        if found := shutil.which(command):
            return found
        install = self.description.get("install")
        raise HarnessError(
            f"{command} is not installed. " + (f"Run: {install}" if install else "Install it.")
        )

    def arguments(self, values: Values, own: Sequence[str]) -> list[str]:
        """Our arguments, then the user's `own`, which are passed on as they are."""
        return [*(_text(word, values) for word in self.description.get("args", ())), *own]

    def environment(self, values: Values, key: str) -> dict[str, str]:
        """The user's environment, pointed at the gateway. The key goes nowhere else."""
        values = {**values, "key": key}
        env = {
            name: text for name, text in os.environ.items() if name not in self.description.get("unset", ())
        }
        env |= {name: _text(text, values) for name, text in self.description.get("env", {}).items()}
        for name, document in self.description.get("jsonEnv", {}).items():
            env[name] = json.dumps(_merged(_json_object(name), _filled(document, values)), ensure_ascii=False)
        # A proxy could not reach the gateway, and would see the key and the prompt.
        direct = env.get("no_proxy") or env.get("NO_PROXY") or ""
        env["no_proxy"] = env["NO_PROXY"] = direct if direct == "*" else f"{direct},127.0.0.1".lstrip(",")
        return env

    def write_files(self, values: Values, folder: Path) -> None:
        for name, text in self.description.get("files", {}).items():
            (folder / name).write_text(_text(text, values), encoding="utf-8")


def _text(template: str, values: Values) -> str:
    def value(found: re.Match[str]) -> str:
        if found[1] not in values:
            raise HarnessError("a client gets {key} only in `env`, where other users cannot see it.")
        return json.dumps(values[found[1]], ensure_ascii=False) if found[2] else str(values[found[1]])

    return _PLACEHOLDER.sub(value, template)


def _filled(document: Any, values: Values) -> Any:
    """A JSON value with its placeholders filled in. One that stands alone keeps its type."""
    match document:
        case str() if (alone := _PLACEHOLDER.fullmatch(document)) and not alone[2]:
            return values[alone[1]]
        case str():
            return _text(document, values)
        case list():
            return [_filled(item, values) for item in document]
        case dict():
            return {_text(name, values): _filled(item, values) for name, item in document.items()}
    return document


def _merged(lower: Any, upper: Any) -> Any:
    if not (isinstance(lower, Mapping) and isinstance(upper, Mapping)):
        return upper
    return {**lower, **{name: _merged(lower.get(name), value) for name, value in upper.items()}}


def _json_object(variable: str) -> dict[str, Any]:
    """What the user already keeps in a variable, such as permissions, which replacing it would lift."""
    try:
        value = json.loads(os.environ.get(variable, "").strip() or "{}")
    except ValueError:
        value = None
    if not isinstance(value, dict):
        raise HarnessError(f"{variable} must be a JSON object, without comments, for harness to add to it.")
    return value
