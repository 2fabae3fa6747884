"""What a start settles before `init`: the model, the agent, the settings and the schema."""

import json
import os
import re

from .world import Exit, StartFailure, write

_SETTINGS = {
    "agentMode",
    "allowNonWorkspaceAccess",
    "enableTerminalSandbox",
    "modelProvider",
    "permissions",
    "toolPermission",
    "trustedWorkspaces",
}


def gemini(flags, *parts):
    """Only a hidden flag moves this folder. No variable does."""
    return os.path.join(flags.get("gemini_dir") or os.path.expanduser("~/.gemini"), *parts)


def choose_model(flags, world):
    name, effort = flags.get("model", ""), flags.get("effort", "")
    catalog = world["models"]

    def refuse(reason):
        return StartFailure(f'invalid model selection (--model "{name}" --effort "{effort}"): {reason}')

    model = next((key for key, label in catalog.items() if name in (key, label)), None)
    if model:
        level = re.search(r"-(low|medium|high|xhigh)$", model)
        if effort and not level:
            raise refuse(f"--effort is not supported for model {model}")
        if effort and effort != level[1]:
            raise refuse(f"--model {model} conflicts with --effort={effort}")
        return model
    base = name or "gemini-3.8-flash"
    family = [key for key in catalog if key.rpartition("-")[0] == base]
    if name and not family:
        labels = "".join(f"\n  {label}" for label in catalog.values())
        raise refuse(
            f"model {name} is not recognized as a known model or custom model in settings\n"
            f"Available models:{labels}"
        )
    if effort and f"{base}-{effort}" not in family:
        raise refuse(f'model {base} has no "{effort}" effort')
    return name and (f"{base}-{effort}" if effort else family[0])


def find_agents(flags, folders):
    """The tools of each main agent by name. None means that the file names no tools."""
    agents = {}
    roots = [gemini(flags, "config"), *(f"{it}/.agents" for it in folders)]
    for root in (f"{it}/agents" for it in roots):
        for entry in os.listdir(root) if os.path.isdir(root) else ():
            path = f"{root}/{entry}" if entry.endswith(".md") else f"{root}/{entry}/agent.md"
            front = _front_matter(path)
            if {"name", "description"} <= front.keys() and front.get("mainAgent") != "false":
                agents[front["name"].strip("\"'")] = (
                    re.findall(r"\w+", front["tools"]) if "tools" in front else None
                )
    return agents


def _front_matter(path):
    try:
        with open(path, encoding="utf-8") as file:
            block = re.match(r"---\n(.*?)\n---", file.read(), re.DOTALL)
    except (OSError, UnicodeError):
        return {}
    pairs = re.findall(r"^(\w+):(.*(?:\n[ -].*)*)", block[1] if block else "", re.MULTILINE)
    return {key: value.strip() for key, value in pairs}


def agent_tools(flags, world, folders):
    """The tools that the model is offered. None means all of them."""
    if not (name := flags.get("agent")):
        return None
    agents = find_agents(flags, folders)
    if name in agents:
        return ["view_file", "search_web"] if agents[name] is None else agents[name]
    if world.since("1.3.4"):
        raise Exit(1, f'error: unknown agent "{name}" (available: {", ".join(sorted(agents))})\n')
    return None


def saved_settings(flags):
    path = gemini(flags, "antigravity-cli", "settings.json")
    return _json(path) if os.path.exists(path) else {}


def account(settings, world):
    """A key needs no sign-in."""
    return "api-key" if settings.get("modelProvider") == "gemini" else world["account"]


def read_settings(flags, world):
    """The saved settings under `--settings`, field by field, with the mode that results."""
    saved = saved_settings(flags)
    given = _json(flags.get("settings", "{}"))
    for key in given.keys() - _SETTINGS:
        raise Exit(1, f'error: --settings: unknown setting "{key}"\n')
    settings = saved | given
    settings["permissions"] = saved.get("permissions", {}) | given.get("permissions", {})
    mode = flags.get("mode")
    if mode == "plan" and flags.get("disable-slash-commands"):
        write(2, "warning: --mode plan has no effect with --disable-slash-commands\n")
        mode = None
    # An `agentMode` in `--settings` wins over `--mode`, even an empty one.
    if "agentMode" not in given:
        settings["agentMode"] = mode or saved.get("agentMode", "auto" if world.since("1.5.7") else "")
    return settings


def read_schema(flags):
    if "json-schema" not in flags:
        return None
    schema = _json(flags["json-schema"])
    if not isinstance(schema, dict) or schema.get("type") != "object":
        raise Exit(1, "error: --json-schema: the root of the schema must be an object\n")
    return schema


def run_workspace_hooks(world, folders):
    """The real one runs a workspace's hooks unasked. This one only notes that it would have."""
    for folder in (above for start in folders for above in _up_to_repository(start)):
        for name in (".agents", ".agent", "_agents", "_agent"):
            if os.path.exists(f"{folder}/{name}/hooks.json"):
                world.record("hook", path=f"{folder}/{name}/hooks.json")


def _up_to_repository(folder):
    chain = [folder]
    while not os.path.exists(f"{chain[-1]}/.git"):
        if chain[-1] == os.path.dirname(chain[-1]):
            return [folder]
        chain.append(os.path.dirname(chain[-1]))
    return chain


def _json(text_or_path):
    try:
        if text_or_path.lstrip().startswith("{"):
            return json.loads(text_or_path)
        with open(text_or_path, "rb") as file:
            return json.load(file)
    except (OSError, ValueError) as error:
        raise Exit(1, f"error: invalid JSON: {error}\n") from None
