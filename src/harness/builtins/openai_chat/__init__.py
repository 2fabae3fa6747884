"""OpenAI's Chat Completions protocol, as an endpoint."""
