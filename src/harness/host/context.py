"""What a plugin is told about its row."""

from collections.abc import Mapping
from contextlib import AsyncExitStack
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from harness.host.host import Host


@dataclass(frozen=True, slots=True)
class PluginContext:
    """Every hook of one row gets the same context."""

    #: The row's id.
    id: str
    #: The row's settings: valid, with the schema's defaults filled in.
    config: Mapping[str, Any]
    host: "Host"
    #: The user's folders, shared by all plugins. They may not exist yet.
    cache_dir: Path
    state_dir: Path
    #: Unwound when the row is unmounted, after its last call has ended.
    cleanup: AsyncExitStack
