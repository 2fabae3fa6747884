"""The plugin `harness-openai-chat`."""

from harness import Endpoint, EndpointCall, HttpRequest, hookimpl
from harness.builtins.openai_chat.reply import ChatEvents, completion_json
from harness.builtins.openai_chat.request import read_request


@hookimpl
def register_endpoints() -> list[Endpoint]:
    return [Endpoint("/v1/chat/completions", _read)]


def _read(http: HttpRequest) -> EndpointCall:
    body = http.body
    include_usage = bool(body.child("stream_options", required=False).get("include_usage", bool))
    events = ChatEvents(include_usage=include_usage)
    return EndpointCall(read_request(body), completion_json, events if body.get("stream", bool) else None)
