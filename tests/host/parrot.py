"""A stranger's plugin, which misbehaves on request. The prompt is a JSON list of things to do."""

import asyncio
import json
from pathlib import Path

import harness


class Parrot(harness.Route):
    label = "Parrot"

    def __init__(self, config):
        self.name = config["provider"]
        self.config = config
        self.closed = False

    async def stream(self, request):
        blocks = harness.BlockWriter()
        for step in json.loads(request.messages[-1].text):
            match step:
                case str():
                    for chunk in blocks.text(step.format(model=request.model, **self.config)):
                        yield chunk
                case {"wait for": path}:
                    while not Path(path).exists():
                        await asyncio.sleep(0.01)
                    assert not self.closed
                case {"fail": code}:
                    raise harness.RouteError(harness.ErrorCode(code), "as asked", 1500)
                case {"think": text}:
                    for chunk in blocks.reasoning(text, "signed"):
                        yield chunk
                case {"crash": text}:
                    raise KeyError(text)
                case {"finish": None}:
                    return
                case {"finish": kind}:
                    yield harness.Finish(kind)
        for chunk in blocks.close():
            yield chunk
        yield harness.Usage(3, 4)
        yield harness.Finish("stop")

    async def models(self, *, refresh=False):
        if not self.config["models"]:
            raise harness.RouteError(harness.ErrorCode.TRANSPORT, "no catalog")
        return self.known_models()

    def known_models(self):
        return [harness.Model(name, name.title()) for name in self.config["models"]]

    async def aclose(self):
        self.closed = True


@harness.hookimpl
def register_routes(context):
    if context.config["word"] == "explode":
        raise RuntimeError("could not reach http://me:hunter2@proxy.invalid")
    route = Parrot(context.config)
    match context.config["word"]:
        case "nameless":
            del route.name
        case "slashed":
            route.name = "a/b"
        case "forgetful":
            route.known_models = lambda: 1 / 0
        case "unlisted":
            return route
    return [route]
