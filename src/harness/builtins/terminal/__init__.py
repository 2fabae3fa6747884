"""The terminal commands: `ask`, `chat` and `conversations`."""
