"""Whatever is done to a request's body, each protocol reads it or refuses it by name."""

import json
from types import SimpleNamespace

import pytest

from harness import HttpError, HttpRequest, JsonObject
from harness.builtins.anthropic import plugin as messages
from harness.builtins.openai_chat import plugin as chat
from harness.builtins.openai_responses import plugin as responses

CHAT = """{"stream": true, "stream_options": {"include_usage": true}, "stop": ["x"], "n": 1,
"tools": [{"type": "function", "function": {"name": "f", "parameters": {}}}],
"tool_choice": {"type": "allowed_tools", "allowed_tools": {"mode": "auto",
  "tools": [{"type": "function", "function": {"name": "f"}}]}},
"response_format": {"type": "json_schema", "json_schema": {"description": "d", "schema": {}}},
"messages": [{"role": "user", "content": [{"type": "image_url", "image_url": {"url": "u"}}]},
  {"role": "assistant", "content": "a", "reasoning_content": "r", "reasoning_details": [{"data": "d"}],
   "tool_calls": [{"id": "c", "function": {"name": "f", "arguments": "{}"}}]},
  {"role": "tool", "tool_call_id": "c", "content": [{"type": "file", "file": {"file_data": "d"}}]}]}"""
MESSAGES = """{"system": [{"type": "text", "text": "s"}], "thinking": {"type": "enabled", "budget_tokens": 9},
"tools": [{"name": "f", "input_schema": {}, "input_examples": [{}]}, {"type": "web", "name": "w"}],
"tool_choice": {"type": "tool", "name": "f"}, "thread": {"type": "create"},
"output_config": {"format": {"type": "json_schema", "schema": {}}},
"messages": [{"role": "assistant", "content": [{"type": "thinking", "thinking": "t", "signature": "s"},
    {"type": "tool_use", "id": "c", "name": "f", "input": {}}]},
  {"role": "user", "content": [{"type": "tool_result", "tool_use_id": "c", "content": [
    {"type": "image", "source": {"type": "base64", "media_type": "m", "data": "d"}},
    {"type": "document", "title": "t", "source": {"type": "content", "content": "c"}}]}]},
  {"role": "system", "content": [{"type": "tool_removal", "tool": {"name": "w"}},
    {"type": "tool_addition", "tool": {"definition": {"name": "g", "input_schema": {}}}}]}]}"""
RESPONSES = """{"instructions": "i", "reasoning": {"effort": "low"}, "previous_response_id": null,
"text": {"format": {"type": "json_schema", "schema": {}}},
"tools": [{"type": "namespace", "name": "n", "tools": [{"type": "function", "name": "f"}]},
  {"type": "custom", "name": "p", "format": {"type": "grammar", "syntax": "s", "definition": "d"}}],
"tool_choice": {"type": "allowed_tools", "mode": "auto", "tools": [{"type": "namespace", "name": "n"}]},
"input": [{"id": "m", "role": "user", "content": [{"type": "input_file", "file_data": "d"}]},
  {"type": "reasoning", "summary": [{"text": "t"}], "encrypted_content": "e"},
  {"type": "custom_tool_call", "call_id": "c", "name": "p", "input": "i"},
  {"type": "function_call_output", "call_id": "c", "output": "o"},
  {"type": "configuration_update", "reasoning": {"effort": "low"}},
  {"type": "tool_search_output", "call_id": "c", "tools": [{"type": "function", "name": "g"}]}]}"""
ENDPOINTS = [
    (chat.register_endpoints()[0], CHAT),
    *((endpoint, MESSAGES) for endpoint in messages.register_endpoints()),
    (responses.register_endpoints(SimpleNamespace(config={"maxStoredBytes": 0}))[0], RESPONSES),
]
JUNK = [None, True, -1, 1.5, "", "junk", "\ud83d", [], [None], ["junk"], [{}], {}, {"type": []}]


def places(value):
    """Each container within a value, with each of its keys."""
    keys = value if isinstance(value, dict) else range(len(value)) if isinstance(value, list) else ()
    for key in list(keys):
        yield value, key
        yield from places(value[key])


@pytest.mark.parametrize(("endpoint", "text"), ENDPOINTS, ids=[endpoint.path for endpoint, _ in ENDPOINTS])
def test_any_one_field_may_be_wrong(endpoint, text):
    body, refusals = json.loads(text), []
    endpoint.read(HttpRequest(JsonObject(body)))
    for owner, key in places(body):
        right = owner[key]
        for owner[key] in JUNK:
            try:
                endpoint.read(HttpRequest(JsonObject(body)))
            except HttpError as error:
                refusals.append(error)
        owner[key] = right
    assert {(error.status, bool(error.param)) for error in refusals} == {(400, True)}
