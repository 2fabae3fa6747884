"""The plugin `harness-launch`."""
