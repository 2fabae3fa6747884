"""Adding our rows to a dsh profile's patch, and taking them out."""

from collections.abc import Iterable

from harness import DshProfile, PatchDocument, Route
from harness.builtins.dsh.link import Link, StartCommand

TOOLS_ROW = "harness-tools"
_MCP_CLIENT = "@deepseek-ai/dsh-mcp-client"
#: dsh's own limit is a minute, and progress does not extend it. Our tools enforce their own timeouts.
_TOOL_TIMEOUT_MS = 3_600_000


def connect(dsh: DshProfile, row: str, route: Route, launch: StartCommand, *, tools: bool) -> bool:
    """Add the route's row, and the tools' if asked. Returns whether anything had to change."""
    link = Link(dsh.folder, row)
    dsh.require_free(row, link.name)
    if tools:
        dsh.require_free(TOOLS_ROW, _MCP_CLIENT)

    def change(document: PatchDocument) -> PatchDocument:
        if tools:
            document = _with_tools(document, launch, route.secret_variables)
        else:
            document = _with_tools_mended(document, launch)
        return _with_row(document, row, link.name)

    # The files come first, because a running dsh loads the row as soon as the patch is saved.
    return link.write(route, launch) | dsh.edit(change)


def disconnect(dsh: DshProfile, row: str | None, *, tools: bool) -> tuple[list[str], list[str]]:
    """Remove one route, the tools, or else all. Gives the ids that went, and warnings."""
    everything = row is None and not tools
    present = {own.id: own.name for own in dsh.own_rows()}
    links = [Link(dsh.folder, row_id) for row_id in present if everything or row_id == row]
    links = [link for link in links if present[link.row] == link.name]
    removed = [link.row for link in links]
    if (everything or tools) and present.get(TOOLS_ROW) == _MCP_CLIENT:
        removed.append(TOOLS_ROW)
    if not removed:
        return [], []

    def change(document: PatchDocument) -> PatchDocument:
        for row_id in removed:
            document = _without_row(document, row_id)
        return document

    dsh.edit(change)
    providers = [link.provider() for link in links]
    for link in links:
        link.delete()
    return removed, [
        f"{patch.place}: dsh's default model is still on {config['provider']}. Choose another."
        for patch in dsh.patches()
        if patch.get("id") == "agent-default-model"
        and isinstance(config := patch.get("config"), dict)
        and config.get("provider", 0) in providers
    ]


def _with_row(document: PatchDocument, row_id: str, name: str, **fields: object) -> PatchDocument:
    if document.find_inserted(row_id):
        return document
    # At the top, because an override sees only the rows that were inserted before it.
    return document.insert((0,), {"insert": [{"id": row_id, "name": name, **fields}]})


def _with_tools(document: PatchDocument, launch: StartCommand, secrets: Iterable[str]) -> PatchDocument:
    """Add or update the tools' row. Its other keys, and other variables, are the user's to keep."""
    program, *options = launch.command
    ours = {"command": program, "args": [*options, *launch.layers, "mcp"]}
    # Without the second, dsh says nothing of a server that cannot start. With it, dsh warns and goes on.
    limits = {"toolCallTimeoutMs": _TOOL_TIMEOUT_MS, "failOnStartupError": True}
    config = {"serverName": "harness", "transport": "stdio", **ours, **limits}
    document = _with_row(document, TOOLS_ROW, _MCP_CLIENT, config=config)
    place = (*(document.find_inserted(TOOLS_ROW) or ()), "config")
    for key, value in ours.items():
        document = document.put((*place, key), value)
    for name, value in launch.env.items():
        document = document.put((*place, "env", name), value)
    # dsh hides names such as *_KEY from a server. The file gets a reference, and never the value.
    for name in secrets:
        if name not in (document.get(place).get("env") or ()):
            document = document.put((*place, "env", name), DshProfile.variable(name))
    return document


def _with_tools_mended(document: PatchDocument, launch: StartCommand) -> PatchDocument:
    """Tools that are already there follow a harness that has moved, and keep their own layers."""
    place = document.find_inserted(TOOLS_ROW)
    if place and document.get(place).get("name") == _MCP_CLIENT:
        return document.put((*place, "config", "command"), launch.command[0])
    return document


def _without_row(document: PatchDocument, row_id: str) -> PatchDocument:
    place = document.find_inserted(row_id)
    if not place:
        return document
    if row_id != TOOLS_ROW and "config" in document.get(place):
        # The user wrote these settings. As an override they wait for the next connection.
        return document.lift_as_overrides([place])
    return document.remove_inserted(place)
