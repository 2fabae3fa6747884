"""The plugin `harness-openai-responses`."""

from functools import partial

from harness import Endpoint, EndpointCall, HttpRequest, PluginContext, hookimpl
from harness.builtins.openai_responses.reply import ResponseWriter, error_json
from harness.builtins.openai_responses.request import read_request
from harness.builtins.openai_responses.store import ResponseStore
from harness.builtins.openai_responses.tools import Toolbox


@hookimpl
def register_endpoints(context: PluginContext) -> list[Endpoint]:
    store = ResponseStore(context.config["maxStoredBytes"])
    return [
        Endpoint("/v1/responses", partial(_create, store), error_json),
        Endpoint("/v1/responses/{id}", lambda http: store.response(http.params["id"]), method="GET"),
        Endpoint("/v1/responses/{id}", lambda http: store.delete(http.params["id"]), method="DELETE"),
    ]


def _create(store: ResponseStore, http: HttpRequest) -> EndpointCall:
    body = http.body
    items = store.input_of(body)
    toolbox = Toolbox()
    request = read_request(body, [*store.history_of(body), *items], toolbox)
    keep = partial(store.save, items) if body.get("store", bool) is not False else None
    writer = ResponseWriter(body, toolbox, keep)
    return EndpointCall(
        request, writer.whole, writer if body.get("stream", bool) else None, toolbox.offered.notes
    )
