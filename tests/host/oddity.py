"""A stranger's plugin whose `word` is the Python that one of its hooks returns, as `HOOK: EXPRESSION`."""

import harness


def offers(hook, context):
    chosen, _, expression = context.config["word"].partition(": ")
    return (
        [eval(expression, {name: getattr(harness, name) for name in harness.__all__})]
        if chosen == hook
        else []
    )


@harness.hookimpl
def register_resolvers(context):
    return offers("resolver", context)


@harness.hookimpl
def register_tools(context):
    return offers("tool", context)


@harness.hookimpl
def register_prompts(context):
    return offers("prompt", context)


@harness.hookimpl
def register_checks(context):
    async def run():
        for finding in offers("finding", context):
            yield finding

    return [harness.Check(run)]
