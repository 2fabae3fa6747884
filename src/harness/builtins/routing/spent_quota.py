"""The plugin `harness-spent-quota`: calls that cannot succeed before a quota's reset fail at once."""

from collections.abc import AsyncIterator

from harness import (
    CallNext,
    Chunk,
    Command,
    ErrorCode,
    Finish,
    Middleware,
    Note,
    PluginContext,
    Request,
    Resolver,
    Route,
    RouteError,
    hookimpl,
)
from harness.builtins.routing.quota_memory import QuotaMemory, SpentQuota


@hookimpl
def register_commands() -> list[Command]:
    return [Command("quota", "show the quota that is left", "harness.builtins.routing.quota")]


@hookimpl
def register_resolvers(context: PluginContext) -> list[Resolver]:
    """A resolver that knows no name, and only keeps a model whose quota is spent from being started."""
    memory = QuotaMemory(context)
    resolver = Resolver(lambda _: None, holds_back=lambda route, model: bool(memory.find(route, model)))
    return [resolver] if context.config["remember"] else []


@hookimpl
def register_middleware(context: PluginContext) -> list[Middleware]:
    memory = QuotaMemory(context)

    def skip_spent_quota(request: Request, call_next: CallNext) -> AsyncIterator[Chunk]:
        try:
            route, model = context.host.resolve(request.model)
        except RouteError:
            return call_next(request)  # The host reports it.
        if spent := memory.find(route, model):
            return _refusal(spent, model)
        return watch(route, model, call_next(request))

    async def watch(route: Route, model: str, chunks: AsyncIterator[Chunk]) -> AsyncIterator[Chunk]:
        async for chunk in chunks:
            # Only a stated reset counts: Google also refuses some prompts as if the quota were spent.
            match chunk:
                case Finish(
                    error=RouteError(code=ErrorCode.QUOTA, retry_after_ms=wait), route=route.name
                ) if wait:
                    memory.remember(route, {model, chunk.model}, wait)
            yield chunk

    return [skip_spent_quota] if context.config["remember"] else []


async def _refusal(spent: SpentQuota, model: str) -> AsyncIterator[Chunk]:
    fix = "Wait, or use another model. If it has room again, `harness quota --forget` lets calls through."
    error = RouteError(ErrorCode.QUOTA, f"{spent}, so nothing was sent.\n{fix}", spent.wait_ms())
    yield Finish("error", error, model, spent.route, notes=(Note("skipped", "the quota is spent"),))
