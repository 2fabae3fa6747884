"""Anthropic's Messages protocol, as an endpoint."""
