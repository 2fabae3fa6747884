"""A model that knows only what its messages say, looking for a file by its name."""

import json
import re

_NAME = r'"(?:[^"\\]|\\.)*"|\S+'


def known_workspace(history, cwd, has_default_prompt):
    """The folder that the model takes for its workspace. Told nothing, it guesses."""
    named = any(cwd in text or json.dumps(cwd)[1:-1] in text for text in history)
    return cwd if named or has_default_prompt else "/workspace"


def find(name, history, read):
    """The path of a file as some list gives it, reading with `read` each list that the messages name."""
    text = "\n".join(history)
    for line in text.splitlines():
        if re.fullmatch(_NAME, line) and f"/{_plain(line)}".endswith(f"/{name}"):
            return _plain(line)
    for page in re.findall(rf"^({_NAME}) \(from ", text.rpartition("<workspace>")[2], re.MULTILINE):
        for line in read(_plain(page)).splitlines():
            folder, *files = map(_plain, re.findall(_NAME, line))
            if name in files:
                return folder + name
    return None


def _plain(name):
    return json.loads(name) if re.fullmatch('".*"', name) else name
