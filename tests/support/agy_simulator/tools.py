"""agy's own tools: which still work, who may run them, and their real effects on the workspace."""

import os
import signal

#: Each tool's permission and display name. `search_web` has no rule that stops it.
PERMISSIONS = {
    "call_mcp_tool": ("mcp", "McpTool"),
    "find_by_name": ("read_file", "FindByName"),
    "finish": (None, "Finish"),
    "grep_search": ("read_file", "GrepSearch"),
    "list_dir": ("read_file", "ListDir"),
    "list_resources": ("mcp", "ListResources"),
    "manage_task": (None, "ManageTask"),
    "multi_replace_file_content": ("write_file", "MultiReplaceFileContent"),
    "read_url_content": ("read_url", "ReadUrlContent"),
    "replace_file_content": ("write_file", "ReplaceFileContent"),
    "run_command": ("command", "RunCommand"),
    "search_web": (None, "SearchWeb"),
    "view_file": ("read_file", "ViewFile"),
    "write_to_file": ("write_file", "WriteToFile"),
}
#: From 1.5.0 an agent may name these, and the model is not offered them.
DEAD = ("find_by_name", "grep_search", "list_dir", "multi_replace_file_content")
#: What the stream calls the file tools. An agent file and a test's step may use either name.
SHOWN_AS = {"view_file": "read_file", "write_to_file": "write_file", "replace_file_content": "edit_file"}
READ_LINES, READ_BYTES = 800, 46_080
_BINARY = (".png", ".jpg", ".jpeg", ".gif", ".webp", ".pdf")


def registered_name(name):
    return next((old for old, new in SHOWN_AS.items() if new == name), name)


def path_of(arguments):
    return arguments.get("Path") or arguments.get("TargetFile") or arguments.get("AbsolutePath") or ""


def verdict(tool, path, flags, settings, folders):
    """`run`; `deny`, after which the turn goes on; or `refuse`, which ends it as a SUCCESS."""
    action, path = PERMISSIONS[tool][0], os.path.realpath(path or ".")
    if action is None:
        return "run"

    def ruled(kind, action=action):
        """A folder covers all below it. Nothing but a lone `*` is a pattern."""
        rules = (rule.partition("(") for rule in settings["permissions"].get(kind, ()))
        targets = [rest[:-1] for name, _, rest in rules if name == action]
        return "*" in targets or _inside(path, filter(os.path.isabs, targets))

    if ruled("deny") or (action == "write_file" and ruled("deny", "read_file")):
        return "deny"
    if flags.get("dangerously-skip-permissions") or settings.get("toolPermission") == "always-proceed":
        return "run"
    if ruled("ask") or ruled("allow"):
        return "refuse" if ruled("ask") else "run"
    # The temp folder is open to all. Tests live in the usual one, so only a chosen one counts.
    in_temp = _inside(path, filter(None, [os.environ.get("SIMULATED_TEMP")]))
    mode = "" if settings.get("toolPermission") == "strict" else settings["agentMode"]
    # Plan mode approves its own plan in a headless run, so it is no barrier.
    allowed = {
        "read_file": in_temp or _inside(path, folders) or mode == "auto",
        "write_file": in_temp or (_inside(path, folders) and mode in ("accept-edits", "auto", "plan")),
        "command": mode == "auto",
    }
    return "run" if allowed.get(action) else "refuse"


def _inside(path, folders):
    return any(f"{path}/".startswith(f"{os.path.realpath(folder).rstrip('/')}/") for folder in folders)


def run(tool, path, arguments, session):
    """Do what the tool does, and return what the model is given."""
    if tool == "write_to_file":
        os.makedirs(os.path.dirname(path), exist_ok=True)
        with open(path, "w", encoding="utf-8") as file:
            file.write(arguments.get("CodeContent", ""))
    elif tool == "replace_file_content":
        with open(path, "r+", encoding="utf-8") as file:
            if (text := file.read()).count(arguments["TargetContent"]) != 1:
                raise OSError("the target content must occur exactly once")
            file.seek(0)
            file.write(text.replace(arguments["TargetContent"], arguments["ReplacementContent"]))
            file.truncate()
    elif tool == "view_file":
        return _view(path, arguments.get("StartLine", 1), session)
    elif tool == "run_command":
        return _shell(arguments["CommandLine"], session.world)
    return ""


def _view(path, first_line, session):
    with open(path, "rb") as file:
        data = file.read()
    if not path.lower().endswith(_BINARY):
        lines = data.splitlines(keepends=True)[first_line - 1 :][:READ_LINES]
        return b"".join(lines)[:READ_BYTES].decode(errors="replace")
    if not session.model.startswith("gpt-oss"):
        import hashlib

        digest = hashlib.sha256(data).hexdigest()
        session.world.record("seen", path=path, sha256=digest, conversation=session.conversation.id)
    return ""


def _shell(command, world):
    """A command gets a session of its own: a signal makes agy kill it, and SIGKILL orphans it."""
    import subprocess

    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.STDOUT}
    # The command waits for the end of its stdin, so a test that sees its effect also finds it recorded.
    child = subprocess.Popen(f"read -r _; {command}", shell=True, start_new_session=True, **pipes)
    world.record("child", pid=child.pid)
    try:
        return child.communicate()[0].decode(errors="replace")
    except BaseException:
        os.killpg(child.pid, signal.SIGKILL)
        raise
