"""The program that a stack of patch files is written for: the rules that differ, and its commands."""

from typing import NamedTuple


class Commands(NamedTuple):
    """The command lines that a problem's fix may recommend. `explain` and `set` take arguments."""

    list_rows: str
    explain: str
    set: str
    fix: str
    check: str
    list_plugins: str
    add_plugin: str
    remove_plugin: str


class Dialect(NamedTuple):
    """How to read the patches, and how to word advice about them."""

    commands: Commands
    #: DeepSeek Harness will run the files. It has no `merge`, runs any `!!js`, and has its own plugins.
    dsh: bool = False
