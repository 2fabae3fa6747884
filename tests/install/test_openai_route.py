"""`bundle/llm-openai`, against a loopback server."""

import asyncio
import json
import re
import shutil
import socket
import ssl
from dataclasses import replace

import pytest

from harness import (
    Attachment,
    Message,
    Reasoning,
    Request,
    RouteError,
    Text,
    ToolCall,
    ToolChoice,
    ToolSpec,
    Usage,
)
from harness.testing import RouteContract, checked_answer
from support.openai_server import HANG, OpenAIServer, delta
from support.user import REPOSITORY, shared_data

pytestmark = pytest.mark.anyio

SOURCE = REPOSITORY / "bundle/llm-openai/src"
HELLO = Request((Message.user("hello"),))
WEATHER = ToolSpec("weather", "Today's weather", {"type": "object"})
PDF = Attachment.of(b"%PDF", "application/pdf", "a.pdf")
PICTURE = Attachment.of(b"\x89PNG", "image/png")
COUNT = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.fixture
def server():
    with OpenAIServer() as server:
        yield server


@pytest.fixture
async def connect(server, monkeypatch):
    monkeypatch.syspath_prepend(SOURCE)
    from harness_llm_openai.route import OpenAIRoute

    schema = json.loads((SOURCE / "harness_llm_openai/schema/llm-openai.json").read_text())
    defaults = {name: setting["default"] for name, setting in schema["properties"].items()}
    routes = []

    def connect(**config):
        routes.append(OpenAIRoute("llm-openai", defaults | {"baseURL": server.url} | config))
        return routes[-1]

    yield connect
    for route in routes:
        await route.aclose()


@pytest.fixture
def route(connect):
    return connect()


async def failure(route, request=HELLO):
    with pytest.raises(RouteError) as raised:
        await checked_answer(route, request)
    return raised.value


class TestContract(RouteContract):
    @pytest.fixture
    def tool_request(self, server):
        server.call(("weather", {"city": "北京"}), ("weather", {"city": "Oslo"}))
        return replace(HELLO, tools=(WEATHER,))

    @pytest.fixture
    def schema_request(self, server):
        server.say('{"n": 3}')
        return replace(HELLO, schema=COUNT)

    @pytest.fixture
    def failing_request(self):
        return replace(HELLO, model="absent")


def test_it_needs_only_what_harness_exports():
    code = "".join(file.read_text(encoding="utf-8") for file in SOURCE.rglob("*.py"))
    assert set(re.findall(r"(?:from|import) (harness\b[\w.]*)", code)) == {"harness"}


async def test_usage_leaves_cache_reads_out_of_the_input(route, server):
    answer = await checked_answer(route, HELLO)
    assert (answer.text, answer.finish.model, answer.usage) == ("echo: hello", "tiny", Usage(8, 5, 2, 4))
    assert server.requests[0].keys() == {"model", "messages", "stream", "stream_options"}


async def test_the_configured_model_is_the_default_and_comes_first(connect):
    route = connect(model="org/large")
    assert (await checked_answer(route, HELLO)).finish.model == "org/large"
    assert [model.id for model in await route.models()] == ["org/large", "tiny"]


async def test_a_window_that_the_server_reports_is_passed_on(connect, server):
    server.about["tiny"] = {"meta": {"n_ctx": 2048, "n_ctx_train": 8192}}
    assert [model.context_window for model in await connect(model="tiny").models()] == [2048, None]


async def test_everything_in_a_request_reaches_the_server(connect, server):
    picture, call = Attachment("image", url="data:image/png;base64,AA=="), ToolCall("c1", "weather", "{}")
    messages = (
        Message("user", (Text("look"), picture, PDF)),
        Message("assistant", (call,)),
        Message("tool", (Text("offline"),), "c1", is_error=True),
    )
    choice = ToolChoice("required", "weather", parallel=False)
    request = Request(messages, "Be brief.", "tiny", "low", (WEATHER,), choice, temperature=0, max_tokens=9)
    server.call(("weather", {}))

    await checked_answer(connect(maxTokensField="max_completion_tokens"), request)

    [sent] = server.requests
    parts = [
        {"type": "text", "text": "look"},
        {"type": "image_url", "image_url": {"url": picture.url}},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": PDF.url}},
    ]
    written = {"id": "c1", "type": "function", "function": {"name": "weather", "arguments": "{}"}}
    assert sent["messages"] == [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": parts},
        {"role": "assistant", "content": "", "tool_calls": [written]},
        {"role": "tool", "content": "The tool failed: offline", "tool_call_id": "c1"},
    ]
    hints = ("temperature", "max_completion_tokens", "reasoning_effort", "parallel_tool_calls")
    assert [sent[name] for name in hints] == [0, 9, "low", False]


@pytest.mark.parametrize(
    ("choice", "offered", "mode"),
    [
        (ToolChoice(), ["weather", "clock"], None),
        (ToolChoice("required"), ["weather", "clock"], "required"),
        (ToolChoice("required", "clock"), ["clock"], "required"),
        (ToolChoice("none"), [], None),
    ],
)
async def test_a_server_sees_only_the_tools_that_may_be_called(route, server, choice, offered, mode):
    server.call(("clock", {})) if offered else server.say("Noon.")
    tools = (WEATHER, replace(WEATHER, name="clock"))
    await checked_answer(route, replace(HELLO, tools=tools, tool_choice=choice))
    [sent] = server.requests
    assert [tool["function"]["name"] for tool in sent.get("tools", ())] == offered
    assert sent.get("tool_choice") == mode


@pytest.mark.parametrize("prompt", ["word " * 600, "天是蓝的，草是绿的。" * 200], ids=["English", "Chinese"])
async def test_an_answer_to_a_prompt_that_ollama_cut_is_a_failure(route, server, prompt):
    request = Request((Message.user(prompt),))
    for fingerprint, read in (("fp_ollama", 1400), ("another", 512), ("fp_ollama", 512)):
        usage = {"choices": [], "system_fingerprint": fingerprint, "usage": {"prompt_tokens": read}}
        server.send(delta("stop", content="Yes."), usage)
    for _ in range(2):
        assert (await checked_answer(route, request)).text == "Yes."
    assert (await failure(route, request)).code == "CONTEXT_WINDOW_EXCEEDED"


def piece(arguments, name=None, **fields):
    return delta(tool_calls=[{"function": {"name": name, "arguments": arguments}, **fields}])


@pytest.mark.parametrize(
    "pieces",
    [
        pytest.param(
            [piece("{", "a", index=0, id="1"), piece("", "b", index=1, id="2"), piece("}", index=0)],
            id="interleaved",
        ),
        pytest.param([piece("{", "a", id="1"), piece("}"), piece("{}", "b", id="2")], id="no index"),
        pytest.param([piece("{}", "a", index=0, id="1"), piece("{}", "b", index=0, id="2")], id="one index"),
        pytest.param([piece("{}", "a", id=""), piece("{}", "b", id="")], id="no ids"),
        pytest.param(
            [piece("{", "a", index=0, id="1"), piece("}", "a", index=0, id="1"), piece("", "b", index=1)],
            id="name repeated",
        ),
        pytest.param([piece("{}", "a", index=0, id="1"), piece({}, "b", index=1, id="1")], id="one id"),
        pytest.param(
            [piece("{", "a", index=0, id=1), piece("}", index=0, id=2), piece("", "b", index=1)],
            id="an id a piece",
        ),
    ],
)
async def test_tool_calls_are_put_together_however_a_server_cuts_them(route, server, pieces):
    server.send(*pieces, delta("stop"))
    answer = await checked_answer(route, HELLO)
    assert [(call.name, call.arguments) for call in answer.tool_calls] == [("a", "{}"), ("b", "{}")]


def with_result(answer, *content):
    results = (Message("tool", content or (Text("ok"),), call.id) for call in answer.tool_calls)
    return Request((*HELLO.messages, answer.message, *results))


def detail(**fields):
    return {"type": "reasoning.text", "index": 0, **fields}


ENCRYPTED = {"type": "reasoning.encrypted", "data": "SIGNED"}


@pytest.mark.parametrize(
    ("events", "returned"),
    [
        ([delta(reasoning_content="h"), delta(reasoning_content="m")], {"reasoning_content": "hm"}),
        ([delta(reasoning="hm"), delta(content="So:")], {"reasoning": "hm"}),
        ([delta(content=[{"type": "thinking", "thinking": "hm"}])], {"reasoning_content": "hm"}),
        (
            [
                *(delta(reasoning=text, reasoning_details=[detail(text=text)]) for text in "hm"),
                delta(reasoning_details=[detail(signature="abc")]),
                delta(content="So:"),
                delta(reasoning_details=[ENCRYPTED]),
            ],
            {"reasoning_details": [detail(text="hm", signature="abc"), ENCRYPTED]},
        ),
    ],
)
async def test_reasoning_comes_out_and_goes_back_as_it_came_after_a_restart(
    connect, server, events, returned
):
    server.send(*events, piece("{}", "a", id="1"), delta("stop"))
    first = await checked_answer(connect(), HELLO)
    await checked_answer(connect(), with_result(first))
    sent = server.requests[1]["messages"][1]
    assert first.reasoning == "hm"
    assert {name: value for name, value in sent.items() if "reasoning" in name} == returned


async def test_a_signature_returns_from_a_client_that_keeps_only_the_call(connect, server):
    signature = {"google": {"thought_signature": "a+b/c=="}}
    server.send(piece("{}", "a", id="1", extra_content=signature), delta("stop"))
    first = await checked_answer(connect(), HELLO)
    assert re.fullmatch(r"[\w-]+", first.tool_calls[0].id)
    await checked_answer(
        connect(), with_result(replace(first, message=Message("assistant", first.tool_calls)))
    )
    _, turn, result = server.requests[1]["messages"]
    assert (turn["tool_calls"][0]["id"], result["tool_call_id"]) == ("1", "1")
    assert turn["tool_calls"][0]["extra_content"] == signature


async def test_one_servers_signatures_never_go_to_another(connect, server):
    server.send(
        delta(reasoning_details=[ENCRYPTED]), piece("{}", "a", id="1", extra_content="SIGNED"), delta("stop")
    )
    first = await checked_answer(connect(), HELLO)
    foreign = Message("assistant", (Reasoning("", "[1"), *first.message.content))
    with OpenAIServer() as other:
        await checked_answer(connect(baseURL=other.url), with_result(replace(first, message=foreign)))
    call = {"id": "1", "type": "function", "function": {"name": "a", "arguments": "{}"}}
    assert other.requests[0]["messages"][1] == {"role": "assistant", "content": "", "tool_calls": [call]}


@pytest.mark.parametrize(
    ("content", "reasoning", "text"),
    [
        ("\n<think>a <b</think>\n\n  c</think>", "a <b", "  c</think>"),
        (" <thin>a <think>b</think>", "", " <thin>a <think>b</think>"),
        ("<think> is a tag</th", " is a tag", "<think> is a tag</th"),
        ("<", "", "<"),
        ("a\ud83d\ude00\u2028b\ude00", "", "a😀\u2028b\ufffd"),
    ],
)
async def test_content_reads_the_same_whole_and_letter_by_letter(route, server, content, reasoning, text):
    for pieces in ([content], content):
        server.send(*(delta(content=each) for each in pieces), delta("stop"))
        answer = await checked_answer(route, HELLO)
        assert (answer.reasoning, answer.text) == (reasoning, text)


@pytest.mark.parametrize("wrap", ["{}", "<think>{{a}}</think>\n{}", "hm</think>{}", "```json\n{}\n```\n"])
async def test_a_schemas_answer_is_the_json_alone(route, server, wrap):
    value = '{"n": 3, "tag": "</think>```"}'
    server.say(wrap.format(value))
    assert (await checked_answer(route, replace(HELLO, schema=COUNT))).text == value


FOUR = json.dumps(delta("stop", content="四"), ensure_ascii=False)


@pytest.mark.parametrize(
    "body",
    [
        f"\ufeff: hello\r\n\r\nevent: chunk\r\ndata:{FOUR}\r\n\r\ndata: [DONE]\r\n\r\n",
        f"data:\n\ndata: {FOUR}",
        f"data: {FOUR[:12]}\ndata: {FOUR[12:]}\n\n",
        json.dumps({"choices": [{"message": {"content": "四"}}]}, indent=1),
    ],
    ids=["comments and CRLF", "no end", "two lines", "not streamed"],
)
async def test_each_framing_of_an_answer_is_read(route, server, body):
    from harness_llm_openai.events import EventReader

    server.send_bytes(body.encode())
    assert (await checked_answer(route, HELLO)).text == "四"
    reader = EventReader()
    events = [event for byte in body.encode() for event in reader.feed(bytes([byte]))]
    assert "四" in str([*events, *reader.end()])


async def test_the_recorded_streams_of_other_servers(route, server):
    async def answer_to(name):
        server.send(*json.loads((shared_data("data/inputs") / f"upstream-{name}.json").read_text()))
        return await checked_answer(route, HELLO)

    assert (await answer_to("content-list")).message.content == (Reasoning("hm"), Text("four"))
    assert (await answer_to("object-arguments")).tool_calls == (ToolCall("a", "f", '{"x": 1}'),)
    await checked_answer(route, with_result(await answer_to("reasoning-details")))
    assert server.requests[-1]["messages"][1]["reasoning_details"] == [ENCRYPTED]


async def test_half_an_emoji_in_a_prompt_is_sent_as_a_replacement(route, server):
    assert (await checked_answer(route, Request((Message.user("cut \ud83d"),)))).text == "echo: cut \ufffd"


@pytest.mark.parametrize(
    ("listing", "window", "inputs"),
    [
        (["tiny"], None, ()),
        ([{"id": "tiny", "max_model_len": 9}], 9, ()),
        (
            {
                "data": [
                    {
                        "id": "tiny",
                        "context_length": 8,
                        "architecture": {"input_modalities": ["audio", "image", "text"]},
                    }
                ]
            },
            8,
            ("text", "image"),
        ),
        (
            {"data": [{"id": "tiny"}], "models": [{"model": "tiny", "capabilities": ["completion"]}]},
            None,
            ("text",),
        ),
    ],
)
async def test_a_list_of_models_is_read_in_each_shape_and_settings_outrank_it(
    connect, server, listing, window, inputs
):
    server.listing = listing
    [listed], [told] = await connect().models(), await connect(contextWindow=5, inputs=["file"]).models()
    assert (listed.id, listed.window, listed.inputs) == ("tiny", window, inputs)
    assert (told.window, told.inputs) == (5, ("file",))


async def test_attachments_in_tool_results_follow_all_the_results(route, server):
    server.call(("a", {}), ("b", {}))
    await checked_answer(route, with_result(await checked_answer(route, HELLO), Text("see"), PICTURE, PDF))
    *_, first, second, attached = server.requests[1]["messages"]
    assert [message["role"] for message in (first, second, attached)] == ["tool", "tool", "user"]
    assert "image 3" in second["content"]
    assert [part["type"] for part in attached["content"][1::2]] == ["image_url", "file"] * 2
    assert attached["content"][1]["image_url"]["url"] == PICTURE.url


@pytest.mark.parametrize("known_by", ["listing", "refusal"])
async def test_a_model_that_cannot_see_refuses_a_users_image_and_is_told_of_a_tools(route, server, known_by):
    if known_by == "listing":
        server.about["tiny"] = {"architecture": {"input_modalities": ["text"]}}
    else:
        server.refuse(500, said("image input is not supported - hint: provide the mmproj"))
    error = await failure(route, Request((Message("user", (PICTURE,)),), model="tiny"))
    assert (error.code, error.message) == (
        "INVALID_REQUEST",
        "the image cannot be sent: tiny reads no images.",
    )
    assert route.describe("tiny").inputs == ("text",)
    server.call(("a", {}))
    answer = await checked_answer(route, with_result(await checked_answer(route, HELLO), PICTURE))
    assert "cannot be shown to you" in answer.text


LEVELS = "'reasoning_effort' does not support 'max' with this model. Supported values are: 'low' and 'high'."


@pytest.mark.parametrize(
    ("refusal", "field", "then"),
    [
        (LEVELS, "reasoning_effort", "high"),
        ('"tiny" does not support thinking', "reasoning_effort", None),
        ("'max_tokens' is not supported. Use 'max_completion_tokens' instead.", "max_completion_tokens", 9),
        ("Unsupported value: 'temperature' does not support 0 with this model.", "temperature", None),
        ("stream_options: Extra inputs are not permitted", "stream_options", None),
    ],
)
async def test_a_hint_that_a_model_refuses_is_corrected_once(route, server, refusal, field, then):
    request = replace(HELLO, effort="max", nearest_effort=True, temperature=0, max_tokens=9)
    server.refuse(400, said(refusal))
    for _ in range(2):
        await checked_answer(route, request)
    assert [sent.get(field) == then for sent in server.requests] == [False, True, True]


async def test_an_effort_that_the_user_chose_is_never_changed_and_corrections_end(route, server):
    for _ in range(4):
        server.refuse(400, said(LEVELS))
    assert "Supported values" in (await failure(route, replace(HELLO, effort="max"))).message
    await failure(route, replace(HELLO, effort="max", nearest_effort=True))
    assert [sent.get("reasoning_effort") for sent in server.requests] == ["max", "max", "high", None]


@pytest.mark.parametrize(
    ("thoughts", "refusal", "sent"),
    [
        ((), "The `reasoning_content` in the thinking mode must be passed back to the API.", [None, " "]),
        (
            (Reasoning("hm"),),
            "property 'messages.1.assistant.reasoning_content' is unsupported",
            ["hm", None],
        ),
    ],
)
async def test_a_history_from_another_model_is_fitted_to_the_server(route, server, thoughts, refusal, sent):
    turn = Message("assistant", (*thoughts, ToolCall("1", "a", "{}")))
    server.refuse(400, said(refusal))
    await checked_answer(route, Request((*HELLO.messages, turn, Message("tool", (Text("ok"),), "1"))))
    assert [request["messages"][1].get("reasoning_content") for request in server.requests] == sent


async def test_a_calls_own_time_ends_it_and_hangs_up(route, server):
    server.send(delta(content="half"), HANG)
    error = await failure(route, replace(HELLO, timeout_ms=1000))
    assert (error.code, "1000 ms" in error.message) == ("TIMEOUT", True)
    assert await asyncio.to_thread(server.hung_up.wait, 20)


async def test_only_a_rate_limit_takes_its_wait_from_the_message(route, server):
    for period in ("Minute", "Day"):
        server.refuse(429, [said("Please retry in 11.5s.", details=[{"quotaId": f"RequestsPer{period}"}])])
    assert [(await failure(route)).retry_after_ms for _ in range(2)] == [11500, None]


async def test_the_account_follows_the_key_and_the_address(connect, monkeypatch):
    accounts = []
    for key, address in (("a", "one"), ("a", "one"), ("b", "one"), ("a", "two")):
        monkeypatch.setenv("KEY", f"sk-{key}")
        accounts.append(connect(apiKeyEnv="KEY", baseURL=f"http://127.0.0.1/{address}").account())
    assert (accounts[0], len(set(accounts))) == (accounts[1], 3)
    assert "sk-" not in str(accounts)


async def test_a_call_that_the_length_limit_cut_is_not_handed_on(route, server):
    server.send(piece('{"ci', "a", id="1"), delta("length"))
    answer = await checked_answer(route, HELLO)
    assert (answer.finish.kind, answer.tool_calls) == ("max-tokens", ())


@pytest.mark.parametrize("mode", ["json_schema", "json_object"])
async def test_a_schema_is_sent_and_then_enforced(connect, server, mode):
    server.say('{"n": "three"}')
    error = await failure(connect(structuredOutput=mode), replace(HELLO, schema=COUNT))
    assert "$.n" in error.message
    assert server.requests[0]["response_format"]["type"] == mode
    assert "integer" in json.dumps(server.requests[0])


def said(message, **fields):
    return {"error": {"message": message, **fields}}


@pytest.mark.parametrize(
    ("status", "body", "code"),
    [
        (400, [said("API key not valid. Please pass a valid API key.")], "AUTH"),
        (402, said("Insufficient Balance"), "QUOTA"),
        (429, said("Check your plan", code="insufficient_quota"), "QUOTA"),
        (429, said("Slow down"), "RATE_LIMIT"),
        (
            429,
            [said("You exceeded your current quota", details=[{"quotaId": "RequestsPerMinute"}])],
            "RATE_LIMIT",
        ),
        (429, [said("You exceeded your current quota", details=[{"quotaId": "RequestsPerDay"}])], "QUOTA"),
        (429, said("Rate limit exceeded: free-models-per-day"), "QUOTA"),
        (400, said("Your credit balance is too low"), "QUOTA"),
        (
            400,
            said("Provider returned error", metadata={"raw": "prompt is too long"}),
            "CONTEXT_WINDOW_EXCEEDED",
        ),
        (404, {"error": "model 'x' not found"}, "UNKNOWN_MODEL"),
        (422, {"detail": [{"msg": "field required"}]}, "INVALID_REQUEST"),
        (400, said("too big", type="exceed_context_size_error"), "CONTEXT_WINDOW_EXCEEDED"),
        (400, said("This model's maximum context length is 8 tokens"), "CONTEXT_WINDOW_EXCEEDED"),
        (403, said("Not here", code="unsupported_country_region_territory"), "REGION"),
        (404, said('model "x" not found, try pulling it first'), "UNKNOWN_MODEL"),
        (400, said("bad temperature"), "INVALID_REQUEST"),
        (500, said("image input is not supported - hint: provide the mmproj"), "INVALID_REQUEST"),
        (502, "<html>Bad Gateway</html>", "SERVER"),
    ],
)
async def test_a_refusal_gets_our_code_and_is_not_retried(route, server, status, body, code):
    server.refuse(status, body, {"Retry-After": "1.5"})
    error = await failure(route)
    assert (error.code, error.retry_after_ms, len(server.requests)) == (code, 1500, 1)


@pytest.mark.parametrize(
    ("events", "code"),
    [
        ([delta(content="half")], "TRANSPORT"),
        ([delta(content="half"), said("overloaded")], "SERVER"),
        ([delta(content="half"), said("slow down", code=429)], "RATE_LIMIT"),
        ([delta(content="half"), "not json"], "SERVER"),
        ([delta(content=5)], "SERVER"),
        ([piece("{}", id="1"), delta("tool_calls")], "SERVER"),
        ([delta(content="half"), HANG], "TIMEOUT"),
        ([delta(content="half"), delta("content_filter")], "INVALID_REQUEST"),
        ([delta("stop")], "EMPTY_RESPONSE"),
    ],
)
async def test_an_answer_that_is_not_whole_is_a_failure(connect, server, events, code):
    server.send(*events)
    assert (await failure(connect(timeoutMs=1000))).code == code


async def test_a_wrong_address_names_the_setting(connect, server):
    assert "llm-openai.baseURL" in (await failure(connect(baseURL=server.url.removesuffix("/v1")))).message
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        error = await failure(connect(baseURL=f"http://me:hunter2@127.0.0.1:{closed.getsockname()[1]}/v1"))
    assert error.code == "TRANSPORT"
    assert "hunter2" not in error.message


async def test_closing_the_stream_hangs_up(route, server):
    server.send(delta(content="half"), HANG)
    stream = route.stream(HELLO)
    await anext(stream)
    await stream.aclose()
    assert await asyncio.to_thread(server.hung_up.wait, 20)


async def test_only_the_key_that_the_config_names_is_sent(connect, server, monkeypatch):
    for name in ("OPENAI_API_KEY", "OPENAI_ADMIN_KEY", "OPENAI_ORG_ID", "OPENAI_PROJECT_ID"):
        monkeypatch.setenv(name, "ambient")
    monkeypatch.setenv("OPENAI_CUSTOM_HEADERS", "X-Team: ambient\nauthorization: ambient")
    monkeypatch.setenv("RIGHT", "sk-right\n")
    monkeypatch.setenv("WRONG", "sk-wrong")
    await checked_answer(connect(), HELLO)
    assert "authorization" not in server.headers[-1]

    server.key = "sk-right"
    await checked_answer(connect(apiKeyEnv="RIGHT"), HELLO)
    refused, unset = await failure(connect(apiKeyEnv="WRONG")), await failure(connect(apiKeyEnv="UNSET_KEY"))
    assert (refused.code, unset.code) == ("AUTH", "AUTH")
    assert "sk-wrong" not in refused.message
    assert "ambient" not in str(server.headers)


async def test_a_placeholder_key_does_not_hide_the_cause_of_a_refusal(connect, server, monkeypatch):
    monkeypatch.setenv("LOCAL_KEY", "x")
    server.refuse(400, {"error": {"message": "the request of x exceeds the context size"}})
    error = await failure(connect(apiKeyEnv="LOCAL_KEY"))
    assert (error.code, "of *** exceeds" in error.message) == ("CONTEXT_WINDOW_EXCEEDED", True)


async def test_a_name_that_is_repeated_on_each_piece_starts_no_new_call(route, server):
    pieces = ["", '{"city"', ': "Oslo"}', '{"city": "Rome"}']
    calls = ({"index": 0, "function": {"name": "weather", "arguments": piece}} for piece in pieces)
    server.send(*(delta(tool_calls=[call]) for call in calls), delta("tool_calls"))
    answer = await checked_answer(route, replace(HELLO, tools=(WEATHER,)))
    assert [json.loads(call.arguments)["city"] for call in answer.tool_calls] == ["Oslo", "Rome"]


async def test_a_loopback_server_is_reached_past_a_proxy(connect, monkeypatch):
    with OpenAIServer() as proxy:
        monkeypatch.setenv("http_proxy", proxy.url.removesuffix("/v1"))
        monkeypatch.setenv("no_proxy", "")
        assert (await checked_answer(connect(), HELLO)).text == "echo: hello"
    assert not proxy.headers


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl, to make a certificate")
async def test_a_redirect_from_plain_http_to_https_still_checks_the_certificate(server, route, tmp_path):
    pem = tmp_path / "self-signed.pem"
    make = ["openssl", "req", "-x509", "-newkey", "rsa:2048", "-nodes", "-subj", "/CN=127.0.0.1"]
    making = await asyncio.create_subprocess_exec(*make, "-keyout", pem, "-out", pem)
    await making.wait()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    async with await asyncio.start_server(
        lambda _, writer: writer.close(), "127.0.0.1", 0, ssl=context
    ) as tls:
        server.refuse(307, "", {"Location": f"https://127.0.0.1:{tls.sockets[0].getsockname()[1]}/"})
        assert "CERTIFICATE_VERIFY_FAILED" in str(await failure(route))
