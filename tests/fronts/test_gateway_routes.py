"""The official SDKs against both real routes: Antigravity on the simulator, and llm-openai on loopback."""

import json
from concurrent.futures import ThreadPoolExecutor

import anthropic
import openai
import pydantic
import pytest

from support.agy import inline
from support.gateway import Gateway
from support.openai_server import OpenAIServer
from support.user import REPOSITORY, User, eventually

GEMINI = "antigravity-local/gemini-3.8-flash-high"


class Place(pydantic.BaseModel):
    city: str


class Antigravity:
    """Each method readies the model's next turn, and returns the text to ask it with."""

    model = GEMINI
    short = "gemini-3.8-flash-high"

    def say(self, text):
        return inline(text)

    def say_slowly(self, *pieces):
        return inline(*(step for piece in pieces for step in (piece, {"sleep": 0.3})))

    def call(self, name, arguments):
        return inline({"call": name, "args": arguments})

    def structured(self, value):
        return inline({"structured": value})

    def fail(self, status):
        return inline({"fail": {401: "revoked", 429: "rate-limit"}[status]})


class Upstream:
    model = "openai/org/large"
    short = "tiny"

    def __init__(self, server):
        self.server = server

    def say(self, text):
        self.server.say(text)
        return "Go on."

    def say_slowly(self, *pieces):
        return self.say("".join(pieces))

    def call(self, name, arguments):
        self.server.call((name, arguments))
        return "Go on."

    def structured(self, value):
        return self.say(json.dumps(value))

    def fail(self, status):
        self.server.refuse(status, {"error": {"message": "no"}}, {"Retry-After": "2"})
        return "Go on."


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("routes"))
    user.run("plugin", "add", REPOSITORY / "bundle/llm-openai")
    with OpenAIServer() as server:
        user.configure("llm-openai", baseURL=server.url)
        with Gateway(user) as gateway:
            yield gateway, user.agy, server
    assert not user.agy.survivors()


@pytest.fixture
def gateway(served):
    return served[0]


@pytest.fixture
def agy(served):
    return served[1]


@pytest.fixture(params=["antigravity", "llm-openai"])
def route(request, served):
    return Antigravity() if request.param == "antigravity" else Upstream(served[2])


def test_both_catalogs_are_listed(gateway, route):
    assert route.model in [model.id for model in gateway.client.models.list()]


def test_streaming(gateway, route):
    text = "A long answer, 用中文 and 🙂, that takes several deltas."
    options = {"model": route.model, "stream": True, "stream_options": {"include_usage": True}}
    *chunks, totals = gateway.create(route.say_slowly(text[:15], text[15:]), **options)
    deltas = [chunk.choices[0].delta.content for chunk in chunks if chunk.choices[0].delta.content]
    assert len(deltas) > 1
    assert "".join(deltas).strip() == text
    assert totals.usage.prompt_tokens > 0 < totals.usage.completion_tokens


def test_a_two_step_tool_loop(gateway, route):
    def turn():
        tools = [openai.pydantic_function_tool(Place, name=name) for name in ("weather", "clock")]
        with gateway.client.chat.completions.stream(
            model=route.model, messages=messages, tools=tools
        ) as stream:
            messages.append(stream.get_final_completion().choices[0].message)
        return messages[-1]

    def answer(call, content):
        messages.append({"role": "tool", "tool_call_id": call.id, "content": content})

    messages = [{"role": "user", "content": route.call("weather", {"city": "北京"})}]
    [first] = turn().tool_calls
    assert (first.function.name, first.function.parsed_arguments) == ("weather", Place(city="北京"))
    answer(first, "Sunny. " + route.call("clock", {"city": "Oslo"}))
    [second] = turn().tool_calls
    assert (second.function.name, second.function.parsed_arguments) == ("clock", Place(city="Oslo"))
    answer(second, "Noon. " + route.say("Sunny at noon."))
    assert turn().content.strip() == "Sunny at noon."


def test_parsed_structured_output(gateway, route):
    body = gateway.body(route.structured({"city": "Zürich"}), model=route.model, response_format=Place)
    assert gateway.client.chat.completions.parse(**body).choices[0].message.parsed == Place(city="Zürich")


@pytest.mark.parametrize("stream", [False, True])
def test_typed_errors(gateway, route, stream):
    with pytest.raises(openai.AuthenticationError, match="wrong key"):
        gateway.client_with("wrong").chat.completions.create(**gateway.body("hi", model=route.model))
    with pytest.raises(openai.AuthenticationError, match="AUTH"):
        gateway.create(route.fail(401), model=route.model, stream=stream)
    with pytest.raises(openai.NotFoundError, match="UNKNOWN_MODEL"):
        gateway.create("hi", model=f"{route.model}-none", stream=stream)
    with pytest.raises(openai.RateLimitError) as raised:
        gateway.create(route.fail(429), model=route.model, stream=stream)
    assert raised.value.response.headers["retry-after"] == "2"


def test_anthropics_sdk_runs_a_tool_loop_parses_a_schema_and_types_an_error(gateway, route):
    @anthropic.beta_tool
    def weather(city: str) -> str:
        """Tell the weather."""
        cities.append(city)
        return route.say("Sunny there.")

    def asking(prompt):
        return gateway.body(prompt, model=route.model, max_tokens=500)

    cities, client = [], gateway.anthropic
    runner = client.beta.messages.tool_runner(
        **asking(route.call("weather", {"city": "北京"})), tools=[weather], stream=True
    )
    final = runner.until_done()
    assert (cities, final.content[-1].text.strip(), final.model) == (["北京"], "Sunny there.", route.model)
    if isinstance(route, Antigravity):
        eventually(lambda: "(continued" in gateway.log.splitlines()[-1])
    else:
        assert [each["role"] for each in route.server.requests[-1]["messages"]] == [
            "user",
            "assistant",
            "tool",
        ]
    assert final.usage.input_tokens > 0 < final.usage.output_tokens
    parsed = client.messages.parse(**asking(route.structured({"city": "Zürich"})), output_format=Place)
    assert parsed.parsed_output == Place(city="Zürich")
    with pytest.raises(anthropic.RateLimitError):
        client.messages.create(**asking(route.fail(429)))


def test_openais_sdk_goes_on_from_a_previous_response_and_parses_a_schema(gateway, route):
    responses = gateway.client.responses
    asked = {"model": route.model, "tools": [openai.pydantic_function_tool(Place, name="weather")]}
    with responses.stream(input=route.call("weather", {"city": "北京"}), **asked) as stream:
        first = stream.get_final_response()
    [call] = [item for item in first.output if item.type == "function_call"]
    assert call.parsed_arguments == Place(city="北京")
    result = {"type": "function_call_output", "call_id": call.call_id, "output": route.say("Sunny there.")}
    second = responses.parse(input=[result], previous_response_id=first.id, **asked)
    assert (second.output_text.strip(), second.model) == ("Sunny there.", route.model)
    parsed = responses.parse(model=route.model, input=route.structured({"city": "Zürich"}), text_format=Place)
    assert parsed.output_parsed == Place(city="Zürich")


@pytest.mark.anyio
@pytest.mark.parametrize("streamed", [False, True])
async def test_openai_agents_runs_with_its_defaults(gateway, route, streamed):
    import agents

    @agents.function_tool
    def weather(city: str) -> str:
        """Tell the weather."""
        return route.structured({"city": city.upper()})

    gateway.client.models.list()  # A bare id is known once its route has listed it.
    agents.set_tracing_disabled(True)
    # The library would take the part before a slash for one of its own providers.
    agent = agents.Agent("Guide", model=route.short, tools=[weather], output_type=Place)
    prompt = route.call("weather", {"city": "Oslo"})
    async with openai.AsyncOpenAI(base_url=gateway.url, api_key=gateway.key) as client:
        agents.set_default_openai_client(client, use_for_tracing=False)
        if streamed:
            result = agents.Runner.run_streamed(agent, prompt)
            assert [event async for event in result.stream_events()]
        else:
            result = await agents.Runner.run(agent, prompt)
    assert result.final_output == Place(city="OSLO")


def test_a_follow_up_sends_agy_only_what_is_new(gateway, agy):
    history = [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "The first turn."}]
    history += [gateway.create(history).choices[0].message, {"role": "user", "content": "The second turn."}]
    gateway.create(history)
    first, second = agy.messages[-2:]
    assert first["pid"] == second["pid"], gateway.log
    eventually(lambda: gateway.log.endswith("(continued)\n"))
    assert gateway.log.count("does not permit") == 1
    assert "first turn" not in second["text"]


def test_a_history_that_agy_takes_in_parts_is_counted_once(gateway):
    history = [{"role": "user", "content": "some words here\n" * 30_000}]
    first = gateway.create(history)
    second = gateway.create([*history, first.choices[0].message, {"role": "user", "content": "Go on."}])
    assert 100_000 < first.usage.total_tokens < second.usage.total_tokens < first.usage.total_tokens + 100


def test_a_disconnect_ends_agy(gateway, agy):
    with gateway.create(inline("Some text.", {"hang": True}), stream=True):
        pid = agy.messages[-1]["pid"]
        assert pid in [process.pid for process in agy.alive()]
    eventually(lambda: pid not in [process.pid for process in agy.alive()])


def test_32_clients_share_agys_few_processes_and_each_get_their_own_answer(gateway):
    def ask(number):
        return gateway.create(f"Reply with exactly: {number}").choices[0].message.content.strip()

    with ThreadPoolExecutor(32) as clients:
        assert list(clients.map(ask, range(32))) == [str(number) for number in range(32)]


def test_edits_that_remount_the_route_fail_no_request(user):
    def keep_asking(client):
        number = 0
        while not finished:
            word = f"{client}-{(number := number + 1)}"
            assert gateway.create(f"Reply with exactly: {word}").choices[0].message.content.strip() == word

    finished = False
    with Gateway(user) as gateway, ThreadPoolExecutor() as threads:
        clients = [threads.submit(keep_asking, client) for client in "ab"]
        try:
            for model in ("gemini-3.1-pro-low", "claude-sonnet-4-6"):
                user.configure(model=model)
                eventually(
                    lambda model=model: any(model in " ".join(run["argv"]) for run in user.agy.sessions)
                )
        finally:
            finished = True
        for client in clients:
            client.result()
