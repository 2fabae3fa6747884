"""Judging a turn by its steps, on streams that mislead as agy's do."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from harness import ErrorCode, Usage
from harness_antigravity.agy import decoder
from harness_antigravity.agy.call import Retried
from harness_antigravity.agy.decoder import Decoder, Ending, TurnEnd
from harness_antigravity.agy.diagnosis import failure


def step(kind, state="DONE", index=1, **fields):
    update = {"step_index": index, "state": state, "step_type": kind, **fields}
    return json.dumps({"event": "step_update", "step_update": update}).encode() + b"\n"


def say(text, state="DONE", **fields):
    return step("agent_response", state, text_delta=text, **fields)


def tool(state="DONE", **info):
    return step("tool", state, tool_name="run_command", tool_info=info)


def result(status="SUCCESS", **fields):
    return json.dumps({"event": "result", "result": {"status": status, **fields}}).encode() + b"\n"


def ends(*lines):
    return [event for event in Decoder().feed(b"".join(lines)) if isinstance(event, TurnEnd)]


FIRST, LATER = step("user_input", index=0), step("user_input", index=7)
OLD = {"status": "ERROR", "error": "an old error"}
REFUSED = {"denied_actions": [{"action": "command"}]}


@pytest.mark.parametrize(
    ("lines", "ending"),
    [
        ([LATER, say("fine"), result(**OLD)], Ending.ANSWERED),
        ([FIRST, say("a first turn has no old error"), result(**OLD)], Ending.FAILED),
        ([LATER, say("half", "ACTIVE"), result(**OLD)], Ending.FAILED),
        ([LATER, say("half"), step("error_message"), result(**OLD)], Ending.FAILED),
        ([LATER, say("Let me look."), tool(output="x"), result(**OLD)], Ending.FAILED),
        ([LATER, say("half"), result(**OLD, finished_reason="interrupted")], Ending.FAILED),
        ([FIRST, say("one"), result(), LATER, say("two"), result(**OLD)], Ending.FAILED),
        ([FIRST, step("error_message"), say("agy retried"), result()], Ending.ANSWERED),
        ([FIRST, step("error_message"), say("agy retried"), result(**OLD)], Ending.ANSWERED),
        ([FIRST, step("error_message"), say("half", "ACTIVE"), result(**OLD)], Ending.FAILED),
        ([FIRST, step("error_message"), say("ok"), result("ERROR", error="interrupted")], Ending.FAILED),
        ([FIRST, say("It is", "ACTIVE"), step("error_message"), say("It is 4"), result()], Ending.ANSWERED),
        ([FIRST, say("It is"), step("error_message"), say("It is 4"), result(**OLD)], Ending.ANSWERED),
        ([FIRST, say("Let"), step("error_message"), tool(), say("done"), result(**OLD)], Ending.ANSWERED),
        ([FIRST, say("{"), step("error_message"), say("{}"), step("finish"), result(**OLD)], Ending.ANSWERED),
        ([LATER, say("ok"), result("CANCELED")], Ending.FAILED),
        ([FIRST, say("half", "ACTIVE"), result()], Ending.CUT_OFF),
        ([FIRST, say("half"), result(finished_reason="print_timeout")], Ending.TIMED_OUT),
        ([FIRST, say(" \n"), result()], Ending.EMPTY),
        ([FIRST, say("ok"), result("CANCELED")], Ending.FAILED),
        (
            [FIRST, say("Your previous response was blocked by content safety filters."), result()],
            Ending.FAILED,
        ),
        ([FIRST, say("I will run it."), tool(), result(**REFUSED)], Ending.REFUSED),
        ([FIRST, tool(), result(**REFUSED), LATER, tool(), result(**REFUSED)], Ending.REFUSED),
        ([FIRST, tool(), result(**REFUSED), LATER, say("fine"), result(**REFUSED)], Ending.ANSWERED),
        ([LATER, tool(), result(**REFUSED, **OLD)], Ending.REFUSED),
        (
            [FIRST, tool("ERROR", error={"message": "permission check failed for command"}), result()],
            Ending.REFUSED,
        ),
        ([FIRST, say("a"), b"{broken\n", say("c"), result(response="abc")], Ending.CUT_OFF),
    ],
)
def test_the_last_turn_ends_as(lines, ending):
    assert ends(*lines)[-1].ending is ending


def streamed(*lines, prompt=""):
    """The text that a caller is left with who obeys each event, the pieces it got, and the turn's end."""
    reading = Decoder()
    reading.begin(prompt)
    *events, end = reading.feed(b"".join([FIRST, *lines]))
    text = ""
    for event in events:
        if isinstance(event, Retried):
            assert text.endswith(event.dropped)
            text = text.removesuffix(event.dropped)
        elif isinstance(event, str):
            text += event
    assert text == end.text
    return "".join(event for event in events if isinstance(event, str)), end


ERROR, FULL = step("error_message"), {"usage": {"output_tokens": 65_000}}
BLOCKED = "This request was blocked by Gemini's filters. They can occasionally trigger by mistake."
LONG = "A long answer. " * 20


@pytest.mark.parametrize(
    ("lines", "text", "doubled"),
    [
        ([say("It is", "ACTIVE"), ERROR, say("It", "ACTIVE"), say(" is 4")], "It is 4", False),
        ([say("It is 4.\n"), ERROR, say("It is 4.\n")], "It is 4.\n", False),
        ([say("It is", "ACTIVE"), ERROR, say(" 4")], "It is 4", False),
        ([say("It is", "ACTIVE"), ERROR, ERROR, say(" 4")], "It is 4", False),
        ([say(LONG, "ACTIVE"), ERROR, say("Then more.")], LONG + "Then more.", False),
        ([say(LONG, **FULL), ERROR, say("Two.", **FULL), ERROR, say("End.")], LONG + "Two.End.", False),
        ([say(LONG, "ACTIVE"), ERROR, say("A long answer, anew.")], "A long answer, anew.", True),
        ([say("It is", "ACTIVE"), ERROR, say("Four.")], "Four.", True),
        ([say("one"), ERROR, say("two"), ERROR, say("three")], "three", True),
        ([say("Look. "), tool(output=""), say("one"), ERROR, say("two")], "Look. two", True),
    ],
)
def test_a_retry_extends_continues_or_replaces_the_attempt_before_it(lines, text, doubled):
    pieces, end = streamed(*lines, result())
    assert (end.ending, end.text, pieces != text) == (Ending.ANSWERED, text, doubled)


def test_a_retry_streams_as_soon_as_it_is_known_to_differ():
    events = Decoder().feed(b"".join([FIRST, say("one"), ERROR, say("two", "ACTIVE")]))
    assert events == ["one", Retried("one"), "two"]


@given(st.lists(st.sampled_from(["It is", "It is 4", " 4", "Four", "\n", LONG, BLOCKED, None]), max_size=7))
def test_the_events_of_any_attempts_add_up_to_the_text(pieces):
    streamed(*(say(piece, "ACTIVE") if piece else ERROR for piece in pieces), result())


def test_a_retry_that_was_told_to_go_on_keeps_the_first_half():
    error = "Your previous response was cut off because it exceeded the output token limit"
    _, end = streamed(say(LONG), ERROR, say("The end."), result("ERROR", error=error))
    assert (end.ending, end.text) == (Ending.ANSWERED, LONG + "The end.")


@pytest.mark.parametrize(
    "pieces", [("你好\ufffd\ufffd", "\ufffd界"), ("你", "好\ufffd", "\ufffd", "\ufffd", "界")]
)
def test_a_character_split_between_deltas_is_taken_from_the_result(pieces):
    lines = [say(piece, "ACTIVE") for piece in pieces]
    assert streamed(*lines, say(""), result(response="你好世界"))[0] == "你好世界"


@pytest.mark.parametrize(
    ("lines", "response", "text"),
    [
        ([say("你\ufffd\ufffd"), tool(output="x"), say("世\ufffd\ufffd")], "你好世界", "你好世界"),
        ([say("你好", "ACTIVE"), ERROR, say("你\ufffd\ufffd世界")], "你好你好世界", "你好世界"),
        ([say("先看"), ERROR, say("世\ufffd\ufffd")], "先看世界", "世界"),
    ],
)
def test_a_split_character_is_also_mended_around_a_tool_and_in_a_retry(lines, response, text):
    assert streamed(*lines, result(response=response))[1].text == text


@pytest.mark.parametrize("notice", [BLOCKED, "The prompt could not be submitted. It has sensitive words.\n"])
@pytest.mark.parametrize("before", [(), (say("Let me look."), tool(output="x"))])
def test_a_filters_notice_is_a_failure_and_is_never_streamed(notice, before):
    pieces, end = streamed(*before, *(say(letter, "ACTIVE") for letter in notice), say(""), result())
    assert (end.ending, pieces) == (Ending.FAILED, "Let me look." * bool(before))
    assert failure(end.error, "", "", None).code == ErrorCode.INVALID_REQUEST


@pytest.mark.parametrize(
    ("prompt", "answer"),
    [
        ("", f'It said "{BLOCKED}"'),
        ("", f"{BLOCKED}\n\nThat is the notice that you will see."),
        ("", "This request was fine."),
        ("", "This"),
        (f"Repeat: {BLOCKED}", BLOCKED),
    ],
)
def test_an_answer_that_quotes_a_notice_is_an_answer(prompt, answer):
    pieces, end = streamed(say(answer, usage={"output_tokens": 9}), result(), prompt=prompt)
    assert (end.ending, pieces) == (Ending.ANSWERED, answer)


def test_a_notice_that_cost_no_tokens_is_one_whatever_the_prompt_holds():
    assert streamed(say(BLOCKED, usage={}), result(), prompt=BLOCKED)[1].ending is Ending.FAILED


def test_usage_is_the_sum_of_the_steps_and_not_the_running_total():
    counts = {"input_tokens": 10, "output_tokens": 4, "thinking_tokens": 1, "cache_read_tokens": 100}
    (end,) = ends(LATER, say("a", usage=counts), say("b", usage=counts), result(usage={"input_tokens": 999}))
    assert (end.usage, end.tokens) == (Usage(20, 8, 2, 200), 114)


@pytest.mark.parametrize("attempt", [b"", step("tool", "ERROR", tool_name="finish")])
def test_structured_output_of_an_earlier_turn_is_not_this_turns(attempt):
    assert ends(LATER, attempt, say("no finish"), result(structured_output={"a": 1}))[0].structured is None


@given(st.text(min_size=1).filter(str.strip), st.integers(1, 5), st.integers(1, 200))
def test_text_survives_any_split_of_deltas_and_bytes(text, units, size):
    wide = text.encode("utf-16-le")
    pieces = [
        wide[at : at + 2 * units].decode("utf-16-le", "surrogatepass")
        for at in range(0, len(wide), 2 * units)
    ]
    data = b"".join([FIRST, *(say(piece, "ACTIVE") for piece in pieces), say(""), result(response=text)])
    feed = Decoder().feed
    *deltas, end = [event for at in range(0, len(data), size) for event in feed(data[at : at + size])]
    assert b"".join(delta.encode() for delta in deltas) == text.encode()
    assert (end.ending, end.text) == (Ending.ANSWERED, text)


@given(st.binary() | st.sampled_from([b"[" * 5000, b"null\n", b'{"event":"result","result":7}\n', say(7)]))
def test_garbage_between_events_changes_nothing(garbage):
    (end,) = ends(FIRST, garbage, say("a", "ACTIVE"), garbage, say("b"), garbage, result(response="ab"))
    assert (end.ending, end.text) == (Ending.ANSWERED, "ab")


def test_an_endless_line_is_not_kept(monkeypatch):
    monkeypatch.setattr(decoder, "LINE_BYTES", 1000)
    feed = Decoder().feed
    lost = say("x" * 5000)
    events = [
        event
        for data in (FIRST, lost[:4000], lost[4000:], say("y"), result(response="xy"))
        for event in feed(data)
    ]
    assert events[-1].ending is Ending.CUT_OFF


@pytest.mark.parametrize(
    ("words", "code"),
    [
        ("Eligibility check failed: it is not currently available in your location.", ErrorCode.REGION),
        ("Error 400, Message: API key not valid", ErrorCode.AUTH),
        ("PERMISSION_DENIED (code 403): TOS_VIOLATION", ErrorCode.AUTH),
        (
            'invalid model selection (--model "m" --effort "max"): m has no "max" effort',
            ErrorCode.INVALID_REQUEST,
        ),
        (
            "Error 400: The input token count exceeds the maximum number of tokens",
            ErrorCode.CONTEXT_WINDOW_EXCEEDED,
        ),
        ("There was a network issue connecting to the server, please try again.", ErrorCode.TRANSPORT),
        ("Our servers are experiencing high traffic right now", ErrorCode.SERVER),
        ("Resource exhausted. Please try again later.", ErrorCode.RATE_LIMIT),
        ("failed to construct executor: unknown model key M1: model not found", ErrorCode.UNKNOWN_MODEL),
        ("model output must contain either output text or tool calls", ErrorCode.EMPTY_RESPONSE),
        ('Error: --settings: unknown setting "agentMode"', ErrorCode.NOT_INSTALLED),
        ("modelProvider is set, but the GEMINI_API_KEY environment variable is not set.", ErrorCode.AUTH),
        ("RESOURCE_EXHAUSTED (code 429): Your quota will reset after 1h2m3s.", ErrorCode.QUOTA),
        ("failed to construct executor: plan model not specified", ErrorCode.UNKNOWN_MODEL),
        ("NOT_FOUND (code 404): Requested entity was not found.", ErrorCode.UNKNOWN_MODEL),
        ("the connection to the agent was interrupted: subscriber fell behind updates", ErrorCode.SERVER),
        ("Your response was cut off because it exceeded the output token limit", ErrorCode.INVALID_REQUEST),
        ("Your previous response was blocked by content safety filters", ErrorCode.INVALID_REQUEST),
        ("You have exhausted your quota on this model.", ErrorCode.QUOTA),
        ("Your organization's prepaid balance is insufficient.", ErrorCode.QUOTA),
        ("PERMISSION_DENIED (code 403): Verify your account to continue", ErrorCode.AUTH),
        ("You do not have a valid license of this product", ErrorCode.AUTH),
        (
            "RESOURCE_EXHAUSTED (code 429): Resource has been exhausted (e.g. check quota).",
            ErrorCode.INVALID_REQUEST,
        ),
        ("Resource has been exhausted (e.g. check quota). [map[retryDelay:9s]]", ErrorCode.RATE_LIMIT),
        ("something new", ErrorCode.UNKNOWN),
    ],
)
def test_agys_words_decide_the_code_and_are_passed_on(words, code):
    error = failure(words, "", "", 3)
    assert (error.code, words in error.message) == (code, True)


def test_a_model_that_a_dead_proxy_kept_from_loading_is_a_network_error():
    log = "fetching models: proxyconnect tcp: connection refused\n"
    assert failure("plan model not specified", "", log, 3).code == ErrorCode.TRANSPORT


def test_a_key_is_masked_wherever_the_words_are_cut(monkeypatch):
    monkeypatch.setenv("GEMINI_API_KEY", key := "zq7-secret-of-mine")
    for words in (f"bad key {key}", f"{'x' * 1990} {key}", f"GET /v1?key=AIza{'zq7' * 12}"):
        assert "zq7" not in failure(words, "", "", 3).message


def test_a_full_disk_is_not_taken_for_an_outage():
    error = failure("", "error: write conversations/a.db: no space left on device", "", 1)
    assert (error.code, "Free some space" in error.message) == (ErrorCode.UNKNOWN, True)


def test_a_message_holds_no_password_and_no_address():
    message = failure("me@example.com: proxyconnect http://u:hunter2@proxy.example:1", "", "", 1).message
    assert "<account>: proxyconnect http://u:***@proxy.example:1" in message
