"""What a plugin is told about its row."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any
from urllib.parse import quote

if TYPE_CHECKING:
    from harness.host.host import Host


@dataclass(frozen=True, slots=True)
class PluginContext:
    """A row's settings, host and folders. Every hook of one row gets the same context."""

    #: The row's id.
    id: str
    #: The row's settings: valid, with the schema's defaults filled in.
    config: Mapping[str, Any]
    host: "Host"
    #: The user's folders, shared by all plugins. Like `plugin_dir`, they may not exist yet.
    cache_dir: Path
    state_dir: Path
    #: Unwound when the row is unmounted, after its last call has ended.
    cleanup: AsyncExitStack
    #: A folder for the state of this plugin alone. Two rows of one plugin share it.
    plugin_dir: Path

    def current_config(self) -> Mapping[str, Any]:
        """The row's settings as they are now, for a command that outlives a reload.

        Raises `HarnessError` once the row is off.
        """
        return self.host.context(self.id).config


def file_name(plugin: str) -> str:
    """A plugin's name as one part of a path, whatever it holds."""
    return quote(plugin, safe="").replace(".", "%2E")
