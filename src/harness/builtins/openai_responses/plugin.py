"""The plugin `harness-openai-responses`."""
