"""The plugin `harness-anthropic`."""
