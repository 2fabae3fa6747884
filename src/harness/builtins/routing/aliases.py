"""The plugin `harness-aliases`."""
