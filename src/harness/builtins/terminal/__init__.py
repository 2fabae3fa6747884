"""The terminal commands: `ask`, `chat`, `models` and `quota`."""
