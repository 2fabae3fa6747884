"""Reading a model's reply: prose, calls, botched calls, running on, and lenient JSON."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from harness import ToolSpec
from harness_antigravity.route.parser import ReplyParser
from harness_antigravity.route.tool_calls import BadReply, checked_calls
from support.antigravity import NOW, asking

MARK = "m0123456789ab"
OPEN, CLOSE = f"<{MARK}:call>", f"</{MARK}:call>"
JSON = '{"name": "read", "arguments": {}}'
CALL = f"{OPEN}{JSON}{CLOSE}"
QUOTED = '<tool_call>{"name": "quoted"}'


def parse(*pieces, examples=False):
    """The prose, the calls, and `botched` or `ran on` where they hold."""
    parser = ReplyParser(MARK, ["read"], QUOTED, examples=examples)
    prose = "".join(map(parser.feed, pieces)) + parser.close()
    return prose, parser.calls, *["botched"] * parser.botched, *["ran on"] * parser.ran_on


NEAR_MISSES = [
    "<",
    "</",
    ">",
    " ",
    "\n",
    "a",
    "汉",
    "{}",
    "`",
    "```",
    f"<{MARK[:-1]}",
    "<mffffffffffff:call>",
]
TAGS = [OPEN, CLOSE, CALL, f"<{MARK}:", f"<{MARK}:assistant>", f"</{MARK}:assistant>", f"<{MARK}:result>"]
HABITS = [
    JSON,
    "<tool_call>",
    "</tool_call>",
    "<function=read>",
    "It says x.",
    "Wait. ",
    "1.",
    ":",
    "x" * 130,
]


@settings(max_examples=600)
@given(st.lists(st.sampled_from(NEAR_MISSES + TAGS + HABITS), max_size=10).map("".join), st.data())
def test_every_chunking_of_a_reply_parses_alike(reply, data):
    whole = parse(reply)
    assert parse(*reply) == whole
    cuts = sorted(data.draw(st.lists(st.integers(0, len(reply)))))
    assert parse(*(reply[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True))) == whole


@given(st.lists(st.sampled_from(NEAR_MISSES)).map("".join), st.lists(st.text().map(json.dumps)))
def test_prose_and_calls_come_out_as_they_went_in(prose, calls):
    reply = f"x{prose}." + "\n".join(f"{OPEN}{call}{CLOSE}" for call in calls)
    assert parse(*reply) == (f"x{prose}.", calls)


@pytest.mark.parametrize(
    ("reply", "parsed"),
    [
        (f"\n{CALL} I'll wait for the result.", ("", [JSON])),
        (f"{CALL}\nand also:\n{CALL} Let me check the time too. {CALL}", ("", [JSON] * 3)),
        (f"Look.\n```xml\n{CALL}\n```\n```\n{CALL}\n```", ("Look.\n", [JSON] * 2)),
        (f"<{MARK}:assistant>\nHello</{MARK}:assistant>\n", ("Hello", [])),
        (f"a</{MARK}:assistant>\n{JSON}", ("a", [], "botched")),
        (f"<tool_calls>\n{CALL}\n{CALL}\n</tool_calls>", ("", [JSON] * 2)),
        (f"It misses <tool_call> tags.{CALL}", ("It misses <tool_call> tags.", [JSON])),
        (f"[TOOL_CALLS][{JSON}]", ("[TOOL_CALLS][", [], "botched")),
        (f"<m0123:cal>{JSON}", ("<m0123:cal>", [], "botched")),
        (f"a{OPEN}1", ("a", ["1"])),
        (f"{OPEN}{JSON}</tool_call>\n{CALL}", ("", [JSON] * 2)),
        (f'{OPEN}{{"a": "{{}}</tool_call>"}}{CLOSE}', ("", ['{"a": "{}</tool_call>"}'])),
        (f"{CALL}<{MARK}:result>made up</{MARK}:result>{CALL}", ("", [JSON], "ran on")),
        (f"{CALL} It says 7.", ("", [JSON], "ran on")),
        (f"{CALL} The tests pass. {CALL}", ("", [JSON], "ran on")),
        (f"{CALL}\n```\n7\n```", ("", [JSON], "ran on")),
        (f'{CALL}\n{{"result": 7}}', ("", [JSON], "ran on")),
        (CALL + "word " * 50, ("", [JSON], "ran on")),
        (f"Done.\n<{MARK}:user>\nThanks", ("Done.\n", [], "ran on")),
    ],
)
def test_a_models_habits_are_read_rightly(reply, parsed):
    assert parse(reply) == parse(*reply) == parsed


@pytest.mark.parametrize(
    "remark",
    [
        "Done.",
        "Waiting for the results...",
        "I have requested the file. Let me know if you need more!",
        "This will list the files.",
        "Now the second file.",
        "And main.py:",
        "2. ",
        "---",
        "请稍等。",
    ],
)
def test_words_that_state_nothing_may_follow_a_call_or_lead_to_the_next(remark):
    assert parse(f"{CALL}\n{remark}") == ("", [JSON])
    assert parse(*f"{CALL}\n{remark}\n{CALL}") == ("", [JSON] * 2)


@pytest.mark.parametrize(
    "remark",
    ["42", "hello world", "It is sunny in Paris.", "Everything passed. I'll commit now.", "测试通过了。"],
)
def test_a_short_statement_after_a_call_is_an_invention(remark):
    assert parse(f"{CALL}\n{remark}") == parse(*f"{CALL}\n{remark}\n{CALL}") == ("", [JSON], "ran on")


@pytest.mark.parametrize(
    "botched",
    [
        f"<tool_call>{JSON}</tool_call>",
        f"<tool_calls>\n[{JSON}]\n</tool_calls>",
        '<tool_call>{"name": "reed"}',
        f"<{MARK[:-1]}:call>{JSON}{CLOSE}",
        f"<CODE:call>{JSON}</CODE:call>",
        f'<{MARK}:call name="read">{{}}{CLOSE}',
        f'<{MARK}:read>{{"path": "a"}}',
        '<function_calls>\n<invoke name="read">\n</invoke>\n</function_calls>',
        "<function=read></function>",
        f"```xml\n<tool_call>{JSON}</tool_call>\n```",
        f"```json\n{JSON}\n```",
        JSON,
    ],
)
def test_a_botched_call_is_never_prose(botched):
    assert parse(f"Look.\n{botched}") == parse(*f"Look.\n{botched}") == ("Look.\n", [], "botched")


@pytest.mark.parametrize(
    "prose",
    [
        f"You wrote <{MARK}:user>hi</{MARK}:user>.",
        "Qwen wraps a call in <tool_call> and </tool_call>, so that a server can read it.",
        f"Write `<tool_call>{JSON}</tool_call>` there.",
        '```\n<tool_call>{"name": "get_weather"}</tool_call>\n```',
        f"The file holds {QUOTED}.",
        '{"name": "read", "version": 2}',
        "a < b, and ```",
        f"It sends `text: <tool_call>{JSON}` first.",
        "Returns Promise<ToolCall> => read the docs.",
        "```ts\nconst calls: Array<ToolCall> = read(file);\n```",
        'A <tool> read from <b>{"a": 1}</b>.',
    ],
)
def test_talk_about_calls_is_prose(prose):
    assert parse(prose) == parse(*prose) == (prose, [])


def test_a_brace_in_code_does_not_hold_up_the_stream():
    assert ReplyParser(MARK, ["read"]).feed("if (a) {\n  b();") == "if (a) {\n  b();"


def test_after_a_repair_a_fenced_call_is_an_example():
    assert parse(f"```\n{JSON}\n```", examples=True) == (f"```\n{JSON}\n```", [])


def arguments_of(text, tool=NOW):
    return [json.loads(call.arguments) for call in checked_calls([text], asking("hi", tools=(tool,)))]


@pytest.mark.parametrize(
    ("text", "arguments"),
    [
        ('{"name": "now"}', [{}]),
        ('{"name": "default_api:now", "parameters": {"a": [1,],},}', [{"a": [1]}]),
        (r'{"name": "now", "arguments": "{\"a\": 1}"}', [{"a": 1}]),
        (
            r'{"name": "now", "arguments": {"a": "\(x,}\)\n\\ \"", "b": "\d+"}}',
            [{"a": '\\(x,}\\)\n\\ "', "b": r"\d+"}],
        ),
        ('```json\n{"name": "now", "arguments": {"a": "```\n"}}\n```', [{"a": "```\n"}]),
        ('[{"name": "now"}, {"name": "now", "arguments": null}]', [{}, {}]),
    ],
)
def test_a_call_with_one_meaning_is_read(text, arguments):
    assert arguments_of(text) == arguments


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "now", "arguments": {',
        "[]",
        "[" * 5000,
        '{"name": "now", "a": 1}',
        '{"name": "now", "id": 1}',
        '{"name": "now", "arguments": {}, "a": 1}',
        '{"name": "now", "arguments": "words"}',
        '{"name": "now", "arguments": {"a": NaN}}',
        '{"name": "now", "arguments": {"a": 1e999}}',
        '{"name": "now", "arguments": {"a": "echo "}}" x"}}',
        r'{"name": "now", "arguments": {"a": "C:\data\new"}}',
        r'{"name": "now", "arguments": {"a": "\bword\("}}',
        r"""{"name": "now", "arguments": {"a": "it\'s"}}""",
    ],
    ids=lambda text: text[:50],
)
def test_a_call_that_is_not_clearly_one_is_bad(text):
    with pytest.raises(BadReply):
        arguments_of(text)


def test_a_schema_that_cannot_be_used_does_not_make_its_tool_unusable():
    odd = ToolSpec("odd", "", {"type": "object", "properties": {"a": {"$ref": "#/nowhere"}}})
    assert arguments_of('{"name": "odd", "arguments": {"a": 1}}', odd) == [{"a": 1}]
