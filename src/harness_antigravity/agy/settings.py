"""The row's settings. `schema/dsh-llm-antigravity.json` describes them and holds their defaults."""

import os
from typing import Any, TypedDict


class Settings(TypedDict):
    provider: str
    command: str
    args: list[str]
    model: str
    effort: str
    agent: str
    textOnly: bool
    geminiConfigDir: str
    provisionAgent: bool
    proxy: str
    noProxy: str
    cwd: str
    addDirs: list[str]
    sandbox: bool
    skipPermissions: bool
    disableSlashCommands: bool
    mode: str
    timeoutMs: int
    printTimeout: str
    modelsCachePath: str
    modelsCacheTtlMs: int
    discover: bool
    models: list[str]
    contextWindows: dict[str, int]
    defaultContextWindow: int
    conversationLimits: dict[str, int]
    keepEnv: list[str]
    settings: dict[str, Any]
    toolCalls: bool
    maxProcesses: int
    spareProcesses: int
    maxIdleProcesses: int
    idleTimeoutMs: int


def absolute(path: str) -> str:
    """A path from a setting, made to mean the same in agy's folder as in ours."""
    return os.path.abspath(os.path.expanduser(path))
