"""The plugin `harness-spent-quota`."""
