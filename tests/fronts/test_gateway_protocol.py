"""What OpenAI's own client sees, from one gateway over a scripted route."""

import json
import re
import socket
from concurrent.futures import ThreadPoolExecutor

import openai
import pytest

from harness import ErrorCode
from support.gateway import Gateway
from support.scripted_route import Scripted, script
from support.user import User, eventually

SETTINGS = {"maxBodyBytes": 100_000, "allowedHosts": ["Box.internal"], "allowedOrigins": ["app://notes"]}
TWO_CALLS = script("Looking.", ["call", 1, "f", '{"a"', ": 1}"], ["call", 2, "g", "{}"])


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("gateway"))
    route = Scripted(user)
    broken = {"id": "llm-broken", "name": "scripted", "config": {"provider": "broken", "catalogFails": True}}
    route.configure({"id": "gateway", "config": SETTINGS}, {"insert": [broken]})
    with Gateway(user) as gateway:
        yield gateway, route


@pytest.fixture
def gateway(served):
    return served[0]


@pytest.fixture
def route(served):
    return served[1]


def test_models_are_listed_although_another_route_has_no_catalog(gateway):
    models = list(gateway.client.models.list())
    assert [(model.id, model.context_length) for model in models] == [
        ("scripted/small", 32_000),
        ("scripted/org/large", 500_000),
        ("small", 32_000),
        ("org/large", 500_000),
    ]
    assert gateway.client.models.retrieve("scripted/org/large") == models[1]
    assert gateway.client.models.retrieve("small") == models[2]
    with pytest.raises(openai.NotFoundError):
        gateway.client.models.retrieve("scripted/none")


def test_a_completion_fits_openais_types_and_counts_cached_tokens_in_the_prompt(gateway):
    body = gateway.post(script("你好 ", "🙂", ["usage", 10, 7, 2, 90]), model="scripted/small").json()
    completion = openai.types.chat.ChatCompletion.model_validate(body, strict=True)
    assert (completion.model, completion.choices[0].message.content) == ("scripted/small", "你好 🙂")
    assert completion.usage.model_dump(exclude_none=True) == {
        "prompt_tokens": 100,
        "completion_tokens": 7,
        "total_tokens": 107,
        "prompt_tokens_details": {"cached_tokens": 90},
        "completion_tokens_details": {"reasoning_tokens": 2},
    }


def test_a_stream_fits_openais_types_and_ends_with_usage_only_when_asked(gateway):
    def events(**options):
        *body, done, rest = gateway.post(
            script("a", "b", ["usage", 1, 2]), stream=True, **options
        ).text.split("\n\n")
        assert (done, rest) == ("data: [DONE]", "")
        return [openai.types.chat.ChatCompletionChunk.model_validate_json(e[6:], strict=True) for e in body]

    plain = [chunk.choices[0] for chunk in events()]
    assert [(c.delta.role, c.delta.content, c.finish_reason) for c in plain] == [
        ("assistant", "", None),
        (None, "a", None),
        (None, "b", None),
        (None, None, "stop"),
    ]
    *_, last = events(stream_options={"include_usage": True})
    assert (last.choices, last.usage.total_tokens) == ([], 3)


def test_text_arrives_while_the_route_is_still_at_work(gateway, tmp_path):
    texts = []
    for chunk in gateway.create(script("early", ["wait", str(tmp_path / "go")], "late"), stream=True):
        texts.append(chunk.choices[0].delta.content)
        if "early" in texts:
            (tmp_path / "go").touch()
    assert texts == ["", "early", "late", None]


def test_calls_split_over_deltas_come_out_as_they_do_whole(gateway):
    with gateway.client.chat.completions.stream(**gateway.body(TWO_CALLS)) as stream:
        streamed = stream.get_final_completion()
    for completion in (streamed, gateway.create(TWO_CALLS)):
        choice = completion.choices[0]
        calls = [(call.id, call.function.name, call.function.arguments) for call in choice.message.tool_calls]
        assert calls == [("call_1", "f", '{"a": 1}'), ("call_2", "g", "{}")]
        assert (choice.message.content, choice.finish_reason) == ("Looking.", "tool_calls")


def test_reasoning_goes_out_and_comes_back_with_its_data(gateway, route):
    prompt = script(["think", "Hm, "], ["think", "so.", "sig"], "Looking.", ["call", 2, "f", "{}"])
    with gateway.client.chat.completions.stream(**gateway.body(prompt)) as stream:
        streamed = stream.get_final_completion()
    for completion in (streamed, gateway.create(prompt)):
        message = completion.choices[0].message
        assert (message.reasoning_content, message.reasoning_details[0]["id"]) == ("Hm, so.", "call_2")
        gateway.create([{"role": "user", "content": "hi"}, message])
        thought, text, _ = route.requests[-1]["messages"][1]["content"]
        assert (thought, text) == ({"text": "Hm, so.", "data": "sig"}, {"text": "Looking."})


@pytest.mark.parametrize("agent", ["opencode/1.19.5 ai-sdk/provider-utils/4", "OpenAI/JS 6.26.0"])
def test_a_client_that_ignores_the_retry_header_is_stopped_by_the_status(gateway, agent):
    codes = ["QUOTA", "NOT_INSTALLED", "RATE_LIMIT", "SERVER"]
    statuses = [gateway.post(script(["fail", code]), {"user-agent": agent}).status_code for code in codes]
    assert statuses == [402, 400, 429, 502]
    said = gateway.post(script(["fail", "QUOTA", None, "RESOURCE_EXHAUSTED (429)"]), {"user-agent": agent})
    assert not re.search("(?i)429|exhausted", said.text)
    assert said.json()["error"]["message"].replace("\u2060", "") == "QUOTA: RESOURCE_EXHAUSTED (429)"


def test_the_route_gets_every_parameter_that_it_can_honour(gateway, route):
    gateway.create(
        [{"role": "developer", "content": "Be brief."}, {"role": "user", "content": "hi"}],
        model="org/large",
        reasoning_effort="minimal",
        temperature=0,
        max_completion_tokens=9,
        response_format={"type": "json_object"},
        tools=[{"type": "function", "function": {"name": "f", "description": "d", "parameters": {"a": 1}}}],
        parallel_tool_calls=False,
    )
    expected = {
        "system": "Be brief.",
        "model": "org/large",
        "effort": "low",
        "caller": "gateway:openai",
        "streamed": False,
        "temperature": 0,
        "max_tokens": 9,
        "schema": {"type": "object"},
        "tools": [{"name": "f", "description": "d", "parameters": {"a": 1}}],
        "tool_choice": {"mode": "auto", "name": "", "parallel": False},
    }
    assert {key: route.requests[-1][key] for key in expected} == expected


def test_an_answer_ends_at_a_stop_sequence_or_says_that_it_was_cut(gateway):
    stopped = gateway.create(script("one E", "ND two"), stop="END").choices[0]
    assert (stopped.message.content, stopped.finish_reason) == ("one ", "stop")
    assert gateway.create(script("one", ["finish", "max-tokens"])).choices[0].finish_reason == "length"


def test_half_an_emoji_in_a_delta_does_not_break_the_stream(gateway):
    chunks = gateway.create(script("\ud83d", "\ude42"), stream=True)
    assert [chunk.choices[0].delta.content for chunk in chunks] == ["", "\ud83d", "\ude42", None]


@pytest.mark.parametrize("stream", [False, True])
def test_a_failure_before_any_text_has_its_own_status(gateway, stream):
    answers = {code: gateway.post(script(["fail", code]), stream=stream) for code in ErrorCode}
    assert {code.value: answer.status_code for code, answer in answers.items()} == {
        **dict.fromkeys(["INVALID_REQUEST", "CONTEXT_WINDOW_EXCEEDED"], 400),
        **dict.fromkeys(["REGION", "TOOL_DENIED"], 403),
        **dict.fromkeys(["QUOTA", "RATE_LIMIT"], 429),
        **dict.fromkeys(["TRANSPORT", "SERVER", "EMPTY_RESPONSE"], 502),
        **dict.fromkeys(["NOT_INSTALLED", "ABORTED"], 503),
        "AUTH": 401,
        "UNKNOWN_MODEL": 404,
        "UNKNOWN": 500,
        "TIMEOUT": 504,
    }
    assert answers["CONTEXT_WINDOW_EXCEEDED"].json()["error"] == {
        "message": "CONTEXT_WINDOW_EXCEEDED: as scripted\n"
        "This model's maximum context length is exceeded (context_length_exceeded).",
        "type": "invalid_request_error",
        "param": None,
        "code": "context_length_exceeded",
    }


def test_the_client_repeats_a_rate_limit_but_not_a_spent_quota(gateway, route, tmp_path):
    create = gateway.client.with_options(max_retries=2).chat.completions.create
    limited = script(["once", str(tmp_path / "tried"), ["fail", "RATE_LIMIT", 1]], "fine")
    assert create(**gateway.body(limited)).choices[0].message.content == "fine"
    before = len(route.requests)
    with pytest.raises(openai.RateLimitError) as raised:
        create(**gateway.body(script(["fail", "QUOTA", 1200])))
    assert (raised.value.code, raised.value.response.headers["retry-after"]) == ("insufficient_quota", "2")
    assert len(route.requests) == before + 1


def test_a_failure_after_text_is_never_a_clean_stop(gateway):
    prompt = script("half", ["fail", "SERVER"])
    with pytest.raises(openai.APIError, match="SERVER: as scripted"):
        list(gateway.create(prompt, stream=True))
    raw = gateway.post(prompt, stream=True).text
    assert '"half"' in raw
    assert "[DONE]" not in raw
    assert '"finish_reason":"' not in raw
    assert gateway.post(prompt).status_code == 502


@pytest.mark.parametrize("stream", [False, True])
def test_a_disconnect_cancels_the_call(gateway, route, tmp_path, stream):
    asked, cancelled = len(route.requests), len(route.events("cancelled"))
    body = json.dumps(gateway.body(script(["wait", str(tmp_path / "never")]), stream=stream))
    with socket.create_connection(("127.0.0.1", gateway.port)) as connection:
        head = f"Host: localhost\r\nAuthorization: Bearer {gateway.key}\r\nContent-Length: {len(body)}"
        connection.sendall(f"POST /v1/chat/completions HTTP/1.1\r\n{head}\r\n\r\n{body}".encode())
        eventually(lambda: len(route.requests) > asked)
    assert eventually(lambda: len(route.events("cancelled")) - cancelled) == 1


def test_32_clients_at_once_each_get_their_own_answer(gateway, route, tmp_path):
    def ask(number):
        chunks = gateway.create(
            script(f"{number}<", ["wait", str(tmp_path / "go")], f">{number}"), stream=True
        )
        return "".join(chunk.choices[0].delta.content or "" for chunk in chunks)

    before = len(route.requests)
    with ThreadPoolExecutor(32) as clients:
        answers = clients.map(ask, range(32))
        eventually(lambda: len(route.requests) == before + 32)
        (tmp_path / "go").touch()
        assert list(answers) == [f"{number}<>{number}" for number in range(32)]


@pytest.mark.parametrize("value", ["", "Bearer", "Bearer wrong", "Basic {key}", "Bearer {key}x", "Bearer é"])
def test_every_path_needs_the_key(gateway, value):
    headers = {"authorization": value.format(key=gateway.key).encode()}
    answers = [
        gateway.post("hi", headers),
        *(gateway.http.get(p, headers=headers) for p in ("/models", "/x")),
    ]
    assert {(a.status_code, a.json()["error"]["code"]) for a in answers} == {(401, "invalid_api_key")}


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"host": "localhost:1"}, 200),
        ({"host": "[::1]:1"}, 200),
        ({"host": "box.internal"}, 200),
        ({"host": "other.example"}, 403),
        ({"host": "localhost.other.example:1"}, 403),
        ({"origin": "app://notes"}, 200),
        ({"origin": "http://localhost:3000"}, 403),
        ({"origin": "null"}, 403),
    ],
)
def test_a_foreign_host_or_origin_is_refused_even_with_the_key(gateway, headers, status):
    answer = gateway.post("hi", headers)
    assert answer.status_code == status
    readable_by = headers.get("origin") if status == 200 else None
    assert answer.headers.get("access-control-allow-origin") == readable_by


def test_an_allowed_page_passes_the_browsers_preflight_without_the_key(gateway):
    headers = {
        "origin": "app://notes",
        "access-control-request-method": "POST",
        "access-control-request-headers": "authorization",
        "authorization": "",
    }
    answer = gateway.http.options("/chat/completions", headers=headers)
    assert (answer.status_code, answer.headers["access-control-allow-headers"]) == (200, "authorization")


def test_a_large_body_is_refused_with_or_without_a_stated_length(gateway):
    assert gateway.post("x" * 90_000).status_code == 200
    assert gateway.post("x" * 5_000_000).status_code == 413
    assert gateway.http.post("/chat/completions", content=(b" " * 9000 for _ in range(20))).status_code == 413


def test_a_wrong_path_method_or_body_gets_an_error_in_openais_shape(gateway):
    answers = [
        gateway.http.post("/embeddings"),
        gateway.http.get("/chat/completions"),
        gateway.http.post("/chat/completions", content=b"{"),
        gateway.http.post("/chat/completions", content=b"{}", headers={"content-encoding": "zstd"}),
    ]
    assert [(answer.status_code, answer.json()["error"]["code"]) for answer in answers] == [
        (404, "unknown_url"),
        (405, "method_not_allowed"),
        (400, "invalid_json"),
        (415, "unsupported_encoding"),
    ]
    assert "/v1/chat/completions" in answers[0].json()["error"]["message"]
