import json

import pytest

from harness import Attachment, HttpError, JsonObject, Message, Text, ToolCall, ToolChoice
from harness.builtins.openai_chat.request import read_request

HI = {"role": "user", "content": "hi"}


def tool(name):
    return {"type": "function", "function": {"name": name}}


def read(**body):
    return read_request(JsonObject({"messages": [HI], **body}))


def test_opening_system_and_developer_messages_are_the_system_prompt():
    request = read(
        messages=[
            {"role": "system", "content": "one"},
            {"role": "developer", "content": [{"type": "text", "text": "two"}]},
            HI,
            {"role": "developer", "content": "later"},
        ]
    )
    assert request.system == "one\n\ntwo"
    assert request.messages == (Message.user("hi"), Message("system", (Text("later"),)))


def test_system_messages_alone_leave_something_to_answer():
    assert read(messages=[{"role": "system", "content": "go"}]).messages == (
        Message("system", (Text("go"),)),
    )


def test_a_file_may_come_as_bare_base64():
    part = {"type": "file", "file": {"filename": "a.pdf", "file_data": "JVBERg=="}}
    (file,) = read(messages=[{"role": "user", "content": [part]}]).messages[0].content
    assert (file.media_type, file.content()) == ("application/pdf", b"%PDF")


def test_a_spoken_turn_is_refused_and_not_read_as_an_empty_one():
    with pytest.raises(HttpError, match=r"messages\[1\].audio"):
        read(messages=[HI, {"role": "assistant", "audio": {"id": "a"}}, HI])


def test_content_parts_keep_their_order():
    parts = [
        {"type": "image_url", "image_url": {"url": "data:image/png;base64,AA", "detail": "low"}},
        {"type": "text", "text": "这是什么"},
        {"type": "file", "file": {"filename": "a.pdf", "file_data": "data:application/pdf;base64,AA"}},
    ]
    assert read(messages=[{"role": "user", "content": parts}]).messages[0].content == (
        Attachment("image", url="data:image/png;base64,AA"),
        Text("这是什么"),
        Attachment("file", "a.pdf", "data:application/pdf;base64,AA"),
    )


@pytest.mark.parametrize("content", [None, "", []])
def test_a_turn_of_calls_reads_the_same_however_its_empty_text_is_spelt(content):
    call = {"id": "c1", "type": "function", "function": {"name": "f", "arguments": '{ "a":1 }'}}
    turn = {"role": "assistant", "content": content, "tool_calls": [call], "refusal": None, "audio": None}
    result = {"role": "tool", "tool_call_id": "c1", "content": "2"}
    assert read(messages=[HI, turn, result]).messages[1:] == (
        Message("assistant", (ToolCall("c1", "f", '{ "a":1 }'),)),
        Message("tool", (Text("2"),), "c1"),
    )


def test_a_history_that_another_provider_wrote_is_read():
    thought = {"type": "reasoning", "reasoning": "Add them."}
    turn = {"role": "assistant", "content": [thought, {"type": "text", "text": "4"}]}
    nothing = {"role": "tool", "tool_call_id": "toolu_01|fc:1", "content": None}
    assert read(messages=[HI, turn, nothing]).messages[1:] == (
        Message("assistant", (Text("4"),)),
        Message("tool", (), "toolu_01|fc:1"),
    )


def test_an_editors_long_list_of_stops_is_taken():
    stops = [f"\nkeyword{number}" for number in range(30)]
    assert read(stop=stops).stop == tuple(stops)


def test_the_description_of_a_response_format_reaches_the_model():
    named = {"name": "n", "description": "Dates are ISO 8601.", "schema": {"type": "object"}}
    schema = read(response_format={"type": "json_schema", "json_schema": named}).schema
    assert schema == {"description": "Dates are ISO 8601.", "type": "object"}


@pytest.mark.parametrize(
    ("choice", "expected", "offered"),
    [
        (None, ToolChoice("auto"), "fg"),
        ("none", ToolChoice("none"), "fg"),
        ("required", ToolChoice("required"), "fg"),
        (tool("g"), ToolChoice("required", "g"), "fg"),
        (
            {"type": "allowed_tools", "allowed_tools": {"mode": "required", "tools": [tool("g")]}},
            ToolChoice("required"),
            "g",
        ),
    ],
)
def test_every_form_of_tool_choice(choice, expected, offered):
    request = read(tools=[tool("f"), tool("g")], tool_choice=choice)
    assert request.tool_choice == expected
    assert "".join(spec.name for spec in request.tools) == offered


def test_neutral_null_and_unknown_parameters_ask_for_nothing():
    assert read() == read(
        n=1, logprobs=False, modalities=["text"], stop=None, tools=[], top_p=0.5, seed=3, user="u", new_knob=1
    )


def test_a_body_saved_with_a_byte_order_mark_reads_the_same():
    assert read_request(JsonObject.parse(json.dumps({"messages": [HI]}).encode("utf-8-sig"))) == read()


@pytest.mark.parametrize(
    ("body", "param"),
    [
        ({"n": 2}, "n"),
        ({"logprobs": True}, "logprobs"),
        ({"modalities": ["text", "audio"]}, "modalities"),
        ({"functions": [{"name": "f"}]}, "functions"),
        ({"web_search_options": {}}, "web_search_options"),
        ({"messages": []}, "messages"),
        ({"messages": "hi"}, "messages"),
        ({"messages": [HI, "hi"]}, "messages[1]"),
        ({"messages": [{"role": "robot", "content": ""}]}, "messages[0].role"),
        ({"messages": [{"role": "user"}]}, "messages[0].content"),
        ({"messages": [{"role": "tool", "content": ""}]}, "messages[0].tool_call_id"),
        (
            {"messages": [{"role": "user", "content": [{"type": "input_audio"}]}]},
            "messages[0].content[0].type",
        ),
        ({"tools": [{"type": "custom", "custom": {}}]}, "tools[0].type"),
        ({"tools": [tool("f"), tool("f")]}, "tools[1].function.name"),
        ({"tools": [tool("f")], "tool_choice": tool("g")}, "tool_choice.function.name"),
        ({"tool_choice": "required"}, "tool_choice"),
        ({"tool_choice": "any"}, "tool_choice"),
        ({"response_format": {"type": "json_schema"}}, "response_format.json_schema"),
        ({"temperature": 3}, "temperature"),
        ({"max_tokens": True}, "max_tokens"),
        ({"max_tokens": 0}, "max_tokens"),
        ({"stop": ["x" * 1000]}, "stop"),
    ],
)
def test_a_refusal_names_the_parameter(body, param):
    with pytest.raises(HttpError) as raised:
        read(**body)
    assert (raised.value.status, raised.value.param) == (400, param)


@pytest.mark.parametrize(
    "data",
    [b"", b"{", b"[]", b"\xff\xfd{}", b"[" * 100_000, b'{"temperature": NaN}'],
    ids=lambda data: data[:9],
)
def test_a_body_that_is_no_json_object_is_refused(data):
    with pytest.raises(HttpError, match="The body"):
        JsonObject.parse(data)
