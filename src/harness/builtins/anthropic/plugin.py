"""The plugin `harness-anthropic`."""

from typing import Any

from harness import Endpoint, EndpointCall, HttpRequest, hookimpl
from harness.builtins.anthropic.reply import MessageWriter, error_json
from harness.builtins.anthropic.request import estimate_tokens, read_request, wants_thinking


@hookimpl
def register_endpoints() -> list[Endpoint]:
    return [
        Endpoint("/v1/messages", _create, error_json),
        Endpoint("/v1/messages/count_tokens", _count_tokens, error_json),
    ]


def _create(http: HttpRequest) -> EndpointCall:
    request, notes = read_request(http.body)
    # A program that asked for no thinking takes the first block for the text. One with tools looks at each
    # block, and some models need their reasoning back with a tool's result.
    writer = MessageWriter(show_thinking=wants_thinking(http.body) or bool(request.tools))
    return EndpointCall(request, writer.whole, writer if http.body.get("stream", bool) else None, notes)


def _count_tokens(http: HttpRequest) -> dict[str, Any]:
    request, _ = read_request(http.body, to_count=True)
    return {"input_tokens": estimate_tokens(request)}
