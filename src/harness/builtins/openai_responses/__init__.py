"""OpenAI's Responses protocol, as an endpoint."""
