"""The call log, with `logs` and `usage`."""
