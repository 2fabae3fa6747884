"""The plugin `harness-gateway`: the command `serve`, and the list of models."""

from harness import Command, Endpoint, PluginContext, hookimpl


@hookimpl
def register_commands() -> list[Command]:
    return [
        Command("serve", "serve the routes to HTTP clients on loopback", "harness.builtins.gateway.serve"),
    ]


@hookimpl
def register_endpoints(context: PluginContext) -> list[Endpoint]:
    from harness.builtins.gateway.models import find_model, list_models

    host = context.host
    return [
        Endpoint("/v1/models", lambda _: list_models(host), method="GET"),
        Endpoint("/v1/models/{id:path}", lambda http: find_model(host, http.params["id"]), method="GET"),
    ]
