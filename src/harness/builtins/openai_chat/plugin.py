"""The plugin `harness-openai-chat`."""
