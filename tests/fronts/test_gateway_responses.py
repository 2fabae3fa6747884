"""OpenAI Responses: what its own SDK sees over a scripted route, and what the route is asked."""

import json

import openai
import pydantic
import pytest
from openai.types.responses import Response, ResponseStreamEvent

from support.gateway import Gateway, events_of
from support.scripted_route import Scripted, script
from support.user import User

PATCH = '*** Begin Patch\n+"é"\n'
LONG = "mcp__" + "server" * 9 + "__"
GRAMMAR = {"type": "grammar", "syntax": "lark", "definition": "start: PATCH"}


def function(name):
    return {"type": "function", "name": name, "parameters": {"type": "object"}}


def namespace(name, *tools):
    return {"type": "namespace", "name": name, "description": f"All of {name}.", "tools": list(tools)}


TOOLS = [
    function("f"),
    namespace("agents", function("f"), function("wait")),
    {"type": "custom", "name": "apply_patch", "format": GRAMMAR},
    {"type": "tool_search", "execution": "client", "parameters": {"type": "object"}},
    {"type": "web_search"},
]
EVERYTHING = script(
    ["think", "Hm, "],
    ["think", "so.", "sig"],
    "Looking ",
    "🙂",
    ["interleave", [2, "f", '{"a"', ": ", "1}"], [3, "agents__f", "{", "}"]],
    ["call", 4, "apply_patch", '{"input"', f": {json.dumps(PATCH, ensure_ascii=False)}}}"],
    ["call", 5, "tool_search", '{"query": "x"}'],
    ["usage", 10, 7, 2, 90],
)


@pytest.fixture(scope="module")
def served(tmp_path_factory):
    user = User(tmp_path_factory.mktemp("responses"))
    route = Scripted(user)
    route.configure({"id": "gateway-openai-responses", "config": {"maxStoredBytes": 50_000}})
    with Gateway(user) as gateway:
        yield gateway, route


@pytest.fixture
def gateway(served):
    return served[0]


@pytest.fixture
def post(gateway):
    return lambda prompt, headers=None, **more: gateway.http.post(
        "/responses", json={"input": prompt, **more}, headers=headers
    )


@pytest.fixture
def asked(served, post):
    """Send a request, and give what the route got."""

    def asked(prompt, **more):
        response = post(prompt, **more)
        assert response.status_code == 200, response.text
        request = served[1].requests[-1]
        request["history"] = [(each["role"], *each["content"]) for each in request["messages"]]
        return request

    return asked


def without_ids(items):
    return [{key: value for key, value in item.items() if key not in ("id", "status")} for item in items]


def test_a_response_is_the_same_whole_and_streamed_and_fits_the_sdks_types(post):
    whole = post(EVERYTHING, tools=TOOLS, model="small").json()
    events = events_of(post(EVERYTHING, tools=TOOLS, model="small", stream=True))
    Response.model_validate(whole, strict=True)
    pydantic.TypeAdapter(list[ResponseStreamEvent]).validate_python(events, strict=True)
    assert [event["sequence_number"] for event in events] == list(range(len(events)))
    assert (events[0]["type"], events[-1]["type"]) == ("response.created", "response.completed")
    streamed = events[-1]["response"]
    assert [event["item"] for event in events if event["type"] == "response.output_item.done"] == streamed[
        "output"
    ]
    for response in (whole, streamed):
        assert without_ids(response["output"]) == [
            {
                "type": "reasoning",
                "summary": [{"type": "summary_text", "text": "Hm, so."}],
                "encrypted_content": "sig",
            },
            {
                "type": "message",
                "role": "assistant",
                "content": [{"type": "output_text", "text": "Looking 🙂", "annotations": []}],
            },
            {"type": "function_call", "call_id": "call_2", "name": "f", "arguments": '{"a": 1}'},
            {
                "type": "function_call",
                "call_id": "call_3",
                "name": "f",
                "namespace": "agents",
                "arguments": "{}",
            },
            {"type": "custom_tool_call", "call_id": "call_4", "name": "apply_patch", "input": PATCH},
            {
                "type": "tool_search_call",
                "call_id": "call_5",
                "execution": "client",
                "arguments": {"query": "x"},
            },
        ]
        assert (response["model"], response["status"]) == ("scripted/small", "completed")
        assert [response["usage"][key] for key in ("input_tokens", "total_tokens")] == [100, 107]


def test_the_sdk_builds_the_same_items_from_the_deltas(gateway):
    with gateway.client.responses.stream(model="", input=EVERYTHING, tools=TOOLS) as stream:
        snapshots = {(e.output_index, e.type): e.snapshot for e in stream if hasattr(e, "snapshot")}
    assert list(snapshots.values()) == ["Looking 🙂", '{"a": 1}', "{}"]


def test_the_output_sent_back_is_the_turn_that_the_model_made(post, asked):
    output = post(EVERYTHING, tools=TOOLS).json()["output"]
    image = {"type": "input_image", "image_url": "data:image/png;base64,AA"}
    pdf = {"type": "input_file", "filename": "a.pdf", "file_data": "AA"}
    results = [
        {"type": "function_call_output", "call_id": "call_2", "output": [image, pdf]},
        {"type": "custom_tool_call_output", "call_id": "call_4", "output": "Done."},
        {
            "type": "tool_search_output",
            "call_id": "call_5",
            "tools": [namespace("agents", function("f"), function("g"))],
        },
    ]
    request = asked([{"role": "user", "content": "hi"}, *output, *results], tools=TOOLS)
    assert request["history"][1:] == [
        (
            "assistant",
            {"text": "Hm, so.", "data": "sig"},
            {"text": "Looking 🙂"},
            {"id": "call_2", "name": "f", "arguments": '{"a": 1}'},
            {"id": "call_3", "name": "agents__f", "arguments": "{}"},
            {
                "id": "call_4",
                "name": "apply_patch",
                "arguments": json.dumps({"input": PATCH}, ensure_ascii=False),
            },
            {"id": "call_5", "name": "tool_search", "arguments": '{"query": "x"}'},
        ),
        (
            "tool",
            {"kind": "image", "name": "", "url": "data:image/png;base64,AA"},
            {"kind": "file", "name": "a.pdf", "url": "data:application/pdf;base64,AA"},
        ),
        ("tool", {"text": "Done."}),
        ("tool", {"text": "These tools are now available: agents__f, agents__g"}),
    ]
    tools = {tool["name"]: tool["description"] for tool in request["tools"]}
    assert list(tools) == ["f", "agents__f", "agents__wait", "apply_patch", "tool_search", "agents__g"]
    assert "All of agents." in tools["agents__f"]
    assert "start: PATCH" in tools["apply_patch"]


def test_tools_may_come_in_an_item_and_a_long_name_finds_its_way_back(post, asked):
    tools = [
        namespace("functions", {"type": "custom", "name": "exec"}),
        namespace(LONG, function("a"), function("look")),
    ]
    offer = {"type": "additional_tools", "role": "developer", "tools": tools}
    names = [tool["name"] for tool in asked([offer, {"role": "user", "content": "hi"}])["tools"]]
    assert (names[0], max(map(len, names))) == ("exec", 64)
    prompt = script(["call", 0, "exec", '{"input": "1 + 1"}'], ["call", 1, names[2], "{}"])
    output = post([offer, {"role": "user", "content": prompt}]).json()["output"]
    assert [(item["type"], item["namespace"], item["name"]) for item in output] == [
        ("custom_tool_call", "functions", "exec"),
        ("function_call", LONG, "look"),
    ]


def test_settings_reach_the_route(asked):
    parts = [{"type": "input_text", "text": word} for word in ("two", "three")]
    request = asked(
        [{"role": "developer", "content": parts}, {"role": "user", "content": "hi"}],
        instructions="one",
        model="org/large",
        reasoning={"effort": "xhigh"},
        text={
            "format": {"type": "json_schema", "name": "n", "description": "d", "schema": {"type": "object"}}
        },
        max_output_tokens=9,
        tools=TOOLS,
        tool_choice={"type": "custom", "name": "apply_patch"},
        parallel_tool_calls=False,
        headers={"user-agent": "codex_exec/0.177.4 (Debian)"},
    )
    expected = {
        "system": "one\n\ntwo\n\nthree",
        "effort": "high",
        "schema": {"description": "d", "type": "object"},
        "max_tokens": 9,
        "tool_choice": {"mode": "required", "name": "apply_patch", "parallel": False},
        "caller": "gateway:codex",
    }
    assert {key: request[key] for key in expected} == expected
    update = {"type": "configuration_update", "reasoning": {"effort": "low"}}
    assert asked([update, {"role": "user", "content": "hi"}], reasoning={"effort": "high"})["effort"] == "low"
    allowed = {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "function", "name": "f"}]}
    assert [tool["name"] for tool in asked("hi", tools=TOOLS, tool_choice=allowed)["tools"]] == ["f"]


def test_a_previous_response_brings_its_history_but_not_its_instructions(gateway, post, asked):
    first = post("one", instructions="Old.").json()
    second = events_of(post("two", previous_response_id=first["id"], stream=True))[-1]["response"]
    request = asked("three", previous_response_id=second["id"])
    assert [turn[1]["text"] for turn in request["history"]] == [
        "one",
        "hello world",
        "two",
        "hello world",
        "three",
    ]
    assert request["system"] == ""
    reference = {"type": "item_reference", "id": second["output"][0]["id"]}
    assert asked([{"role": "user", "content": "hi"}, reference])["history"][1] == (
        "assistant",
        {"text": "hello world"},
    )
    assert gateway.http.get(f"/responses/{second['id']}").json() == second
    gateway.client.responses.delete(second["id"])
    with pytest.raises(openai.NotFoundError):
        gateway.client.responses.retrieve(second["id"])


def test_the_store_drops_what_was_used_longest_ago_and_never_gives_half_a_history(post):
    def code(response):
        return post("hi", previous_response_id=response["id"], store=False).json()["error"]

    root, idle = (post("x" * 15_000).json() for _ in range(2))
    child = post("y", previous_response_id=root["id"]).json()
    post("z" * 25_000)
    assert code(child) is None
    unstored = [idle, post("hi", store=False).json(), post("x" * 60_000).json()]
    assert {code(response)["code"] for response in unstored} == {"previous_response_not_found"}
    grandchild = post("w" * 40_000, previous_response_id=child["id"]).json()
    assert code(grandchild)["code"] == "previous_response_not_found"


def test_an_answer_that_was_cut_is_incomplete(post):
    last = events_of(post(script("one", ["finish", "max-tokens"]), stream=True))[-1]
    assert (last["type"], last["response"]["incomplete_details"]) == (
        "response.incomplete",
        {"reason": "max_output_tokens"},
    )
    assert [item["status"] for item in last["response"]["output"]] == ["incomplete"]


@pytest.mark.parametrize(
    ("failure", "status", "early", "late"),
    [
        ("CONTEXT_WINDOW_EXCEEDED", 400, "context_length_exceeded", "context_length_exceeded"),
        ("QUOTA", 429, "insufficient_quota", "insufficient_quota"),
        ("AUTH", 400, "auth", "invalid_prompt"),
        ("NOT_INSTALLED", 400, "not_installed", "invalid_prompt"),
        ("SERVER", 502, "server", "server_error"),
    ],
)
def test_a_failure_reads_as_codex_needs_before_and_after_text(post, failure, status, early, late):
    codex = {"user-agent": "codex_cli_rs/0.177.4"}
    refused = post(script(["fail", failure]), codex, stream=True)
    assert (refused.status_code, refused.json()["error"]["code"]) == (status, early)
    last = events_of(post(script("half", ["fail", failure]), codex, stream=True))[-1]
    assert (last["type"], last["response"]["error"]["code"]) == ("response.failed", late)


def test_a_spent_quota_says_when_it_ends(post):
    response = post(script(["fail", "QUOTA", 7_200_000]))
    error = response.json()["error"]
    assert error["type"] == "usage_limit_reached"
    assert 7000 < error["resets_at"] - post("hi").json()["created_at"] <= 7200


@pytest.mark.parametrize(
    ("fields", "param"),
    [
        ({"input": []}, "input"),
        ({"input": [{"role": "robot", "content": "x"}]}, "input[0].role"),
        ({"input": [{"type": "compaction", "encrypted_content": "x"}]}, "input[0].type"),
        ({"input": [{"type": "item_reference", "id": "msg_x"}]}, "input[0].id"),
        (
            {"input": [{"role": "user", "content": [{"type": "input_file", "file_id": "f"}]}]},
            "input[0].content[0].file_id",
        ),
        ({"background": True}, "background"),
        ({"conversation": "conv_1"}, "conversation"),
        ({"tools": [{"type": "web_search"}]}, "tools"),
        ({"tools": TOOLS, "tool_choice": {"type": "web_search"}}, "tool_choice.type"),
        ({"tools": [function("a__b"), namespace("a", function("b"))]}, "tools[1].tools[0].name"),
        ({"stream": "yes"}, "stream"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_the_place(gateway, fields, param):
    response = gateway.http.post("/responses", json={"input": "hi", **fields})
    assert (response.status_code, response.json()["error"]["param"]) == (400, param)
