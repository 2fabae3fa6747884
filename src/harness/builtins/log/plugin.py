"""The plugin `harness-call-log`."""
