"""The commands that a profile's plugins declare. They are cached, so `--help` composes nothing."""

from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from harness.errors import HarnessError
from harness.profiles.cache import Inputs, cached
from harness.profiles.profile import Selection

if TYPE_CHECKING:
    from harness.profiles.inventory import Plugin


class PluginCommand(NamedTuple):
    """One command of an installed plugin."""

    help: str
    module: str
    plugin: str
    #: Why it cannot be used, and how to get it back. Empty when its row is on.
    off: str


class PluginCommands(NamedTuple):
    """Every such command by name, and the profile's folder of packages, which may hold their modules."""

    by_name: dict[str, PluginCommand]
    packages: Path | None


def plugin_commands(selection: Selection) -> PluginCommands:
    """A profile's commands, even with errors in its patches. Raises `HarnessError` without its bundles."""
    found, packages = cached((selection, "commands"), lambda inputs: _find(selection, inputs))
    commands = {name: PluginCommand(*command) for name, command in found.items()}
    return PluginCommands(commands, Path(packages) if packages else None)


def builtin_commands() -> PluginCommands:
    """The commands of the base bundle, for a profile whose own cannot be listed."""
    from harness.profiles.inventory import builtin_plugins

    inputs = Inputs()
    commands = {
        name: PluginCommand(text, module, plugin.name, "")
        for plugin in builtin_plugins([]).values()
        for name, text, module in _declared(plugin, inputs)
    }
    return PluginCommands(commands, None)


def _find(selection: Selection, inputs: Inputs) -> Any:
    from harness.profiles.packages import activate
    from harness.profiles.stack import compose

    stack = compose(selection, inputs)
    if stack.manifest.folder:
        activate(stack.manifest.folder)
    plugins = stack.inventory.plugins
    rows = [row for row in stack.composed.plugin_rows() if row.name in plugins]
    commands = stack.composed.dialect.commands
    # The first word on a plugin counts: a row that is on, else one that is off, else the lack of any.
    states = {row.name: "" for row in rows if not row.disabled}
    for row in rows:
        fix = f"`{commands.set} {row.id}.disabled false`"
        states.setdefault(row.name, f"its row {row.id} is disabled.\nTurn it on with {fix}.")
    for plugin in plugins.values():
        fix = f"Add its bundle with `{commands.add_plugin} {plugin.bundle}`"
        fix = fix if plugin.bundle else "Insert one with a patch"
        states.setdefault(plugin.name, f"profile {selection.profile} has no row of {plugin.name}.\n{fix}.")
    found: dict[str, tuple[str, ...]] = {}
    for plugin_name, off in states.items():
        for name, text, module in _declared(plugins[plugin_name], inputs):
            found.setdefault(name, (text, module, plugin_name, off))
    return found, str(stack.manifest.folder or "")


def _declared(plugin: "Plugin", inputs: Inputs) -> list[tuple[str, str, str]]:
    from harness.profiles.declarations import declared_commands, source_file

    file = source_file(plugin.target)
    try:
        return declared_commands(inputs.read(file) or b"") if file else []
    except (OSError, HarnessError):
        return []  # Mounting the row reports it.
