"""The commands that belong to no plugin, because they must work on a broken profile."""

CORE_COMMANDS = {
    "doctor": "find what is wrong, and how to fix it",
    "config": "check, explain, compare and edit the layers",
    "plugin": "add, update, remove and roll back bundles",
    "profile": "list, create and remove profiles",
    "completion": "print a shell's completion script",
}
