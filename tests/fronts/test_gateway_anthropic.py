"""Anthropic Messages: what its own SDK sees over a scripted route, and how a body is read."""

import json

import anthropic
import pydantic
import pytest

from harness import Attachment, HttpError, JsonObject, Message, Reasoning, Text, ToolCall, ToolChoice
from harness.builtins.anthropic.request import read_request
from support.gateway import Gateway, events_of
from support.scripted_route import Scripted, script
from support.user import User

HI = {"role": "user", "content": "hi"}
THINKING = {"type": "adaptive"}
CACHED = {"cache_control": {"type": "ephemeral"}}
SEARCH = {"type": "web_search_20250305", "name": "web_search"}
EVERYTHING = script(
    ["think", "Hm, "],
    ["think", "so.", "sig"],
    "Looking 🙂",
    ["interleave", [2, "f", '{"a"', ": ", '"é"}'], [3, "g", "{", "}"]],
    ["usage", 10, 7, 2, 90],
)


def tool(name, **more):
    return {"name": name, "input_schema": {"type": "object"}, **more}


def text(words, **more):
    return {"type": "text", "text": words, **more}


def result(**more):
    return {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "1", **more}]}


def body(prompt, **options):
    return Gateway.body(prompt, max_tokens=99, **options)


def read(**fields):
    return read_request(JsonObject({"messages": [HI], **fields}))[0]


@pytest.fixture(scope="module")
def gateway(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("anthropic"))
    Scripted(user)
    with Gateway(user) as gateway:
        yield gateway


def test_a_message_is_the_same_whole_and_streamed_and_fits_the_sdks_types(gateway):
    asked = body(EVERYTHING, model="small", thinking=THINKING)
    whole = anthropic.types.Message.model_validate(
        gateway.http.post("/messages", json=asked).json(), strict=True
    )
    with gateway.anthropic.messages.stream(**asked) as stream:
        streamed = stream.get_final_message()
    for message in (whole, streamed):
        assert [block.model_dump(exclude_none=True) for block in message.content] == [
            {"type": "thinking", "thinking": "Hm, so.", "signature": "sig"},
            text("Looking 🙂"),
            {"type": "tool_use", "id": "call_2", "name": "f", "input": {"a": "é"}},
            {"type": "tool_use", "id": "call_3", "name": "g", "input": {}},
        ]
        usage = message.usage
        assert (usage.input_tokens, usage.cache_read_input_tokens, usage.output_tokens) == (10, 90, 7)
        assert (message.stop_reason, message.model) == ("tool_use", "scripted/small")


def test_blocks_are_streamed_one_after_the_other_even_if_the_route_interleaves_them(gateway):
    events = events_of(gateway.http.post("/messages", json=body(EVERYTHING, thinking=THINKING, stream=True)))
    pydantic.TypeAdapter(list[anthropic.types.RawMessageStreamEvent]).validate_python(events, strict=True)
    steps = [(event["type"].rpartition("_")[2], event.get("index")) for event in events]
    blocks = [(step, index) for index in range(4) for step in ("start", "delta", "stop")]
    assert list(dict.fromkeys(steps)) == [("start", None), *blocks, ("delta", None), ("stop", None)]
    assert [index for _, index in steps[1:-2]] == sorted(index for _, index in steps[1:-2])


@pytest.mark.parametrize(("tools", "kinds"), [([], ["text"]), ([tool("f")], ["thinking", "text"])])
def test_thinking_that_was_not_asked_for_comes_only_with_tools(gateway, tools, kinds):
    asked = body(script(["think", "", "only data"], ["whole", 5, "Yes."]), tools=tools)
    with gateway.anthropic.messages.stream(**asked) as stream:
        streamed = stream.get_final_message()
    for message in (streamed, gateway.anthropic.messages.create(**asked)):
        assert [block.type for block in message.content] == kinds
        assert {getattr(block, "signature", None) or block.text for block in message.content} <= {
            "only data",
            "Yes.",
        }


def test_the_reason_for_stopping_names_the_sequence_or_the_limit(gateway):
    create = gateway.anthropic.messages.create
    stopped = create(**body(script("one E", "ND two"), stop_sequences=["zzz", "END"]))
    assert (stopped.content[0].text, stopped.stop_reason, stopped.stop_sequence) == (
        "one ",
        "stop_sequence",
        "END",
    )
    assert create(**body("hi")).stop_reason == "end_turn"
    cut = create(**body(script("So", ["call", 1, "f", '{"a'], ["finish", "max-tokens"])))
    assert (cut.stop_reason, [block.type for block in cut.content]) == ("max_tokens", ["text"])
    with pytest.raises(anthropic.InternalServerError, match="no JSON object"):
        create(**body(script(["call", 1, "f", "[1]"])))


@pytest.mark.parametrize("stream", [False, True])
def test_overflow_and_a_spent_quota_read_as_claude_code_needs(gateway, stream):
    def failure(code):
        response = gateway.http.post("/messages", json=body(script(["fail", code]), stream=stream))
        error = anthropic.types.ErrorResponse.model_validate(response.json(), strict=True).error
        return response.status_code, response.headers.get("x-should-retry"), error.type, error.message[:18]

    assert failure("CONTEXT_WINDOW_EXCEEDED") == (400, "false", "invalid_request_error", "prompt is too long")
    assert failure("QUOTA")[:3] == (429, "false", "rate_limit_error")
    assert failure("SERVER")[:3] == (502, None, "api_error")


def test_a_routes_refusal_has_a_status_that_claude_code_does_not_try_to_mend(gateway):
    asked = body(script(["fail", "INVALID_REQUEST"]))
    agents = ({"user-agent": name} for name in ("claude-cli/2.1.358", "Anthropic/Python"))
    assert [gateway.http.post("/messages", json=asked, headers=each).status_code for each in agents] == [
        424,
        400,
    ]


def test_a_failure_after_text_is_an_error_event_and_no_stop(gateway):
    events = events_of(
        gateway.http.post("/messages", json=body(script("half", ["fail", "SERVER"]), stream=True))
    )
    assert [events[-1]["error"][key] for key in ("type", "message")] == [
        "overloaded_error",
        "SERVER: as scripted",
    ]
    assert "message_delta" not in [event["type"] for event in events]


def test_the_key_may_come_in_either_header_and_a_refusal_has_anthropics_shape(gateway):
    def status(bearer, key):
        response = gateway.http.post(
            "/messages", json=body("hi"), headers={"authorization": bearer, "x-api-key": key}
        )
        return response.status_code, response.json()["type"]

    assert status("", gateway.key) == status(f"Bearer {gateway.key}", "sk-ant-other") == (200, "message")
    assert status("Bearer wrong", "wrong") == status("", "") == (401, "error")


def test_tokens_are_counted_with_no_call(gateway):
    def count(content, **options):
        return gateway.anthropic.messages.count_tokens(
            **Gateway.body([{**HI, "content": content}], **options)
        ).input_tokens

    image = {"type": "image", "source": {"type": "base64", "media_type": "image/png", "data": "A" * 400_000}}
    assert 0 < count("hi") < count("hi", system="Be brief.") < count("word " * 300) < count([image]) < 2000
    assert count("hi", tools=[tool("f")]) > count("hi", tools=[SEARCH]) == count("hi")
    assert count(script(["fail", "AUTH"])) > 0


def test_the_sdk_reads_the_list_of_models(gateway):
    listed = gateway.http.get("/models").json()["data"]
    assert all(anthropic.types.ModelInfo.model_validate(entry) for entry in listed)
    models = list(gateway.anthropic.models.list())
    assert [(model.id, model.display_name, model.max_input_tokens) for model in models[:1]] == [
        ("scripted/small", "Small", 32_000)
    ]


def test_a_server_tool_is_left_out_and_noted_unless_the_request_depends_on_it(gateway):
    gateway.anthropic.messages.create(**body("hi", tools=[SEARCH, tool("f")]))
    gateway.anthropic.models.list()  # by now the call's line is written
    assert "(left out: web_search_20250305)" in gateway.log
    forced = {"tools": [SEARCH, tool("f")], "tool_choice": {"type": "tool", "name": "web_search"}}
    for options in ({"tools": [SEARCH]}, forced):
        with pytest.raises(anthropic.BadRequestError, match="web_search_20250305"):
            gateway.anthropic.messages.create(**body("hi", **options))


def test_histories_that_mean_the_same_are_equal():
    call = {"type": "tool_use", "id": "c", "name": "f", "input": {"a": "é"}}
    result = {"type": "tool_result", "tool_use_id": "c", "content": "2"}
    plain = read(
        system="Be brief.",
        tools=[tool("f")],
        messages=[
            HI,
            {"role": "assistant", "content": [text("So"), call]},
            {"role": "user", "content": [result]},
        ],
    )
    assert plain.messages[1:] == (
        Message("assistant", (Text("So"), ToolCall("c", "f", '{"a": "é"}'))),
        Message("tool", (Text("2"),), "c"),
    )
    assert plain == read(
        system=[text("x-anthropic-billing-header: cc_version=2; cch=1f;"), text("Be brief.", **CACHED)],
        tools=[tool("f", defer_loading=True, **CACHED), tool("DeferredToolPlaceholder")],
        messages=[
            {"role": "user", "content": [text("hi", **CACHED)]},
            {"role": "assistant", "content": "So"},
            {"role": "assistant", "content": [text(""), call | CACHED]},
            {"role": "user", "content": [result | {"content": [text("2")], "is_error": False}]},
        ],
        metadata={"user_id": "u"},
        safeguards=[{"type": "any"}],
        context_management={"edits": []},
    )


def test_every_kind_of_block_is_read_in_place():
    def source(media_type):
        return {"type": "base64", "media_type": media_type, "data": "AA=="}

    found = [
        {"type": "image", "source": source("image/png")},
        {"type": "document", "title": "a.pdf", "source": source("application/pdf")},
        {"type": "document", "title": "Notes", "source": {"type": "text", "data": "plain"}},
        {"type": "search_result", "title": "T", "source": "S", "content": [text("passage")]},
        {"type": "tool_reference", "tool_name": "g"},
    ]
    thoughts = [
        {"type": "thinking", "thinking": "Hm.", "signature": "sig"},
        {"type": "redacted_thinking", "data": "opaque"},
        {"type": "server_tool_use", "id": "s", "name": "web_search", "input": {}},
    ]
    result = {"type": "tool_result", "tool_use_id": "c", "content": found, "is_error": True}
    history = [
        HI,
        {"role": "assistant", "content": thoughts},
        {"role": "user", "content": [result, text("And?")]},
        {"role": "system", "content": "Last."},
    ]
    _, thought, outcome, user, system = read(messages=history).messages
    assert thought.content == (Reasoning("Hm.", "sig"), Reasoning("", "opaque"))
    assert outcome.content[:2] == (
        Attachment.of(b"\0", "image/png"),
        Attachment.of(b"\0", "application/pdf", "a.pdf"),
    )
    assert (outcome.text, outcome.is_error) == (
        "Notes\nplain\nT (S)\npassage\nThe tool g is now available.\n",
        True,
    )
    assert (user, system) == (Message.user("And?"), Message("system", (Text("Last."),)))


def test_a_thread_of_the_sdks_falls_back_to_its_whole_history(gateway):
    thread = gateway.anthropic.beta.messages.thread(model="", max_tokens=99)
    for prompt in (script("remembered"), "And?"):
        assert thread.send({"role": "user", "content": prompt}).content[0].text == "remembered"


def test_a_system_message_may_add_and_remove_tools():
    def change(kind, **named):
        return {"type": f"tool_{kind}", "tool": named}

    changes = [
        change("removal", name="f"),
        change("removal", name="g"),
        change("addition", name="g"),
        change("addition", definition=tool("h", description="New.")),
    ]
    request = read(tools=[*map(tool, "fgh")], messages=[HI, {"role": "system", "content": changes}])
    assert [(spec.name, spec.description) for spec in request.tools] == [("g", ""), ("h", "New.")]
    assert request.messages[1].text.startswith("The tool f is no longer available.")


@pytest.mark.parametrize("arguments", ['{"path": "a", "text": "hal', "[1]"])
def test_a_streamed_call_with_broken_arguments_fails_as_a_whole_one_does(gateway, arguments):
    with (
        pytest.raises(anthropic.APIStatusError, match="no JSON object"),
        gateway.anthropic.messages.stream(**body(script("So", ["call", 1, "f", arguments]))) as stream,
    ):
        stream.get_final_message()


def test_a_results_status_says_whether_its_tool_failed():
    results = read(messages=[result(status="failed"), result(status="completed")]).messages
    assert [message.is_error for message in results] == [True, False]


def test_what_holds_nothing_for_a_model_is_skipped():
    records = [{"type": "compaction", "content": None}, {"type": "fallback"}, {"type": "mcp_tool_listing"}]
    earlier, prefill = ({"role": "assistant", "content": each} for each in ([*records, text("So")], ""))
    assert read(messages=[HI, earlier, HI, prefill]).messages == (
        Message.user("hi"),
        Message("assistant", (Text("So"),)),
        Message.user("hi"),
    )


def test_settings_are_read():
    schema = {"type": "object"}
    request = read(
        tools=[tool("f")],
        tool_choice={"type": "tool", "name": "f", "disable_parallel_tool_use": True},
        output_config={"effort": "max", "format": {"type": "json_schema", "schema": schema}},
        thinking={"type": "enabled", "budget_tokens": 1024},
    )
    assert (request.tool_choice, request.effort, request.schema) == (
        ToolChoice("required", "f", False),
        "max",
        schema,
    )
    assert read(tools=[tool("f")], tool_choice={"type": "any"}).tool_choice == ToolChoice("required")
    efforts = [read(thinking={"type": "enabled", "budget_tokens": n}).effort for n in (1024, 10_000, 31_999)]
    assert efforts == ["low", "medium", "high"]


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"messages": []}, "messages"),
        ({"messages": [{"role": "tool", "content": "x"}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": [{**HI, "content": [{"type": "container_upload"}]}]}, "messages[0].content[0].type"),
        (
            {"messages": [{**HI, "content": [{"type": "image", "source": {"type": "file"}}]}]},
            "messages[0].content[0].source.type",
        ),
        ({"messages": [HI, {"role": "assistant", "content": "{"}]}, "messages"),
        ({"messages": [result(status="running")]}, "messages[0].content[0].status"),
        ({"system": 3}, "system"),
        ({"container": "c"}, "container"),
        ({"compaction": {"type": "summarize"}}, "compaction"),
        ({"mcp_servers": [{"name": "m"}]}, "tools"),
        ({"tools": [{"name": "f"}]}, "tools[0].input_schema"),
        ({"tools": [tool("f"), tool("f")]}, "tools[1].name"),
        ({"tool_choice": {"type": "any"}}, "tool_choice"),
        ({"output_config": {"format": {"type": "xml"}}}, "output_config.format.type"),
        ({"stop_sequences": [1]}, "stop_sequences"),
    ],
    ids=lambda value: value if isinstance(value, str) else json.dumps(value)[:20],
)
def test_a_refusal_names_the_place(fields, param):
    with pytest.raises(HttpError) as raised:
        read(**fields)
    assert (raised.value.status, raised.value.param) == (400, param)
