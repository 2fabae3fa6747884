"""Output of the real agy, through the decoder in any chunking and through the whole route."""

import json
import re

import pytest

from harness import ErrorCode, Usage
from harness_antigravity.agy.call import Call, Conversation
from harness_antigravity.agy.decoder import Decoder, Ending, Init, TurnEnd
from harness_antigravity.agy.diagnosis import turn_failure
from harness_antigravity.agy.launch import Containment, Launch
from harness_antigravity.agy.queries import parse_models, parse_quota
from support.antigravity import answer_to, asking, hosting, route_of
from support.user import shared_data

CAPTURES = shared_data("data/agy-captures")
INPUTS = shared_data("data/inputs")
NONE = (0, 0, 0, 0)
DENIED, INVALID = ErrorCode.TOOL_DENIED, ErrorCode.INVALID_REQUEST
#: For each recording: its exit code, then each turn's text, or code and words, with its usage.
EXPECTED = {
    "01": (0, [("OK\n", (17586, 26, 25, 0))]),
    "02": (0, [({"ok": True}, (35757, 124, 81, 0))]),
    "03": (
        0,
        [
            ("".join(f"{n}\n" for n in range(1, 16)), (15481, 466, 431, 0)),
            ("INTERRUPTED\n", (16085, 68, 65, 0)),
        ],
    ),
    "04": (0, [("You asked me to remember the number 4417. BANANA\n", (1142, 51, 36, 0))]),
    "05": (0, [("done\n", (25366, 391, 264, 37737))]),
    "06": (
        0,
        [
            ((DENIED, "run_command was refused the permission: command."), (14206, 47, 0, 0)),
            ((DENIED, "write_to_file was refused the permission: write_file."), (14468, 55, 0, 0)),
            ("plain answer still works\n", (14680, 7, 0, 0)),
        ],
    ),
    "07": (0, [((DENIED, "permission: mcp."), (11458, 78, 0, 7220))]),
    "08": (0, [((DENIED, "permission: command."), (4209, 232, 0, 9450))]),
    "09": (0, [("A ok\n", (14399, 2, 0, 0)), ("B ok\n", (14469, 2, 0, 0))]),
    "10": (0, [("fresh conversation\n", (14165, 5, 0, 0))]),
    "11": (1, [((ErrorCode.ABORTED, "interrupted"), (10688, 41, 0, 0))]),
    "12": (0, [((ErrorCode.TIMEOUT, "print timeout"), NONE)]),
    "13": (3, [((ErrorCode.QUOTA, "Resets in 2h26m13s", 8_773_000), (52325, 5326, 4592, 279830))]),
    "14": (3, [((ErrorCode.RATE_LIMIT, "Error 429", 40_000), NONE)]),
    "15": (1, [((ErrorCode.SERVER, "code 503"), NONE)]),
    "16 refused": (1, [((ErrorCode.AUTH, "keychain"), NONE)]),
    "16 proxy-down": (1, [((ErrorCode.TRANSPORT, "`proxy`"), NONE)]),
    "18": (1, [((ErrorCode.UNKNOWN_MODEL, "Claude Opus 4.6 (Thinking)\n  GPT-OSS 120B (Medium)"), NONE)]),
    "19": (
        1,
        [((INVALID, "conflicts with --effort"), NONE), ((ErrorCode.UNKNOWN_MODEL, "not-a-real-model"), NONE)],
    ),
    "20": (3, [((INVALID, "not found in registry"), NONE)]),
    "21": (2, [((INVALID, "/model takes no arguments"), NONE)]),
    "22": (1, [((INVALID, '"image" is not supported'), NONE)]),
    "24": (0, [((DENIED, "run_command was refused the permission: command."), (27843, 216, 0, 0))]),
    "29": (0, [(re.compile(r"已查看图片.*Flag of Palau.*旗杆侧）。\n", re.DOTALL), (27714, 854, 646, 0))]),
    "30": (3, [((ErrorCode.UNKNOWN_MODEL, "could not load the model"), NONE)]),
    "31": (0, [("hi\n", (13097, 22, 20, 0))]),
}


def recorded(name, *suffixes):
    paths = (path for suffix in suffixes for path in CAPTURES.glob(f"{name[:2]}-*{suffix}"))
    return b"".join(path.read_bytes() for path in paths)


def streams(name):
    stdout = recorded(name, ".ndjson")
    for line in recorded(name, ".annotated.jsonl").splitlines():
        if "event" in (record := json.loads(line)):
            kept = {key: value for key, value in record.items() if key not in ("_t", "offsetMs")}
            stdout += json.dumps(kept).encode() + b"\n"
    return {"stdout": stdout, "stderr": recorded(name, ".stderr"), "log": recorded(name, f".{name[3:]}.log")}


def decode(data, size):
    decoder = Decoder()
    return [event for at in range(0, len(data), size) for event in decoder.feed(data[at : at + size])]


def check(expected, answer, error, usage):
    outcome, tokens = expected
    if isinstance(outcome, tuple):
        code, words, *retry = outcome
        assert (error.code, error.retry_after_ms) == (code, retry[0] if retry else None)
        assert words in error.message
    elif isinstance(outcome, re.Pattern):
        assert (bool(outcome.fullmatch(answer)), error) == (True, None)
    else:
        assert (answer, error) == (outcome, None)
    assert usage == Usage(*tokens)


@pytest.mark.parametrize("size", [1, 10**6], ids=["bytewise", "whole"])
@pytest.mark.parametrize("name", EXPECTED)
def test_each_turn_decodes_to_its_outcome(name, size):
    recording, (status, turns) = streams(name), EXPECTED[name]
    events = decode(recording["stdout"], size)
    ends = [event for event in events if isinstance(event, TurnEnd)]
    assert "".join(event for event in events if isinstance(event, str)) == "".join(end.text for end in ends)
    for end, expected in zip(ends, turns, strict=True):
        error = None
        if end.ending is not Ending.ANSWERED:
            error = turn_failure(end, recording["stderr"].decode(), recording["log"].decode(), status, "")
        check(expected, end.structured or end.text, error, end.usage)


def replay(user, name, status, bytewise=False):
    files = {}
    for stream, data in streams(name).items():
        files[stream] = str(user.root / stream)
        (user.root / stream).write_bytes(data)
    user.agy.configure(replay={**files, "exit": status, "bytewise": bytewise})


@pytest.mark.anyio
@pytest.mark.parametrize("name", EXPECTED)
async def test_the_route_gives_the_outcome_of_a_real_process(user, name):
    status, turns = EXPECTED[name]
    user.configure("spent-quota", remember=False)
    schema = {"type": "object"} if name == "02" else None
    async with hosting(textOnly=False) as host:
        for bytewise in (False, True):
            replay(user, name, status, bytewise)
            answer = await answer_to(host, asking("go", schema=schema))
            check(
                turns[0],
                json.loads(answer.text) if schema else answer.text,
                answer.finish.error,
                answer.usage,
            )


@pytest.mark.anyio
async def test_a_quota_that_agy_retried_until_its_timeout_is_a_quota(user):
    files = {
        name: str(INPUTS / f"quota-until-timeout.{end}")
        for name, end in (("stdout", "ndjson"), ("stderr", "stderr"))
    }
    user.agy.configure(replay=files)
    async with hosting() as host:
        error = (await answer_to(host, asking("go"))).finish.error
    assert (error.code, error.retry_after_ms) == (ErrorCode.QUOTA, 3 * 3600_000)


def test_a_character_that_agy_split_is_whole(user):
    user.agy.configure(replay={"stdout": str(INPUTS / "split-character.ndjson")})
    assert user.run("ask", "go").stdout == "你好世界\n"


@pytest.mark.anyio
async def test_a_conversation_that_agy_replaced_is_reported_as_lost(user):
    replay(user, "10", 0)
    resume = Conversation("00000000-1111-2222-3333-444444444444")
    async with hosting() as host:
        outcome = await route_of(host).agy.outcome(Call(Launch(Containment.AGENT), "go", 20_000, resume))
    assert (outcome.lost, outcome.text, outcome.model_calls) == (True, "", 0)


@pytest.mark.anyio
async def test_a_sign_in_prompt_fails_at_its_first_line(user):
    script = user.root / "waiting-agy"
    script.write_text(f"#!/bin/sh\nhead -n 1 {next(CAPTURES.glob('17-*'))} >&2\nexec sleep 60\n")
    script.chmod(0o755)
    async with hosting(command=str(script), timeoutMs=20_000) as host:
        assert (await answer_to(host, asking("go"))).finish.error.code == ErrorCode.AUTH


def test_init_needs_no_input():
    assert decode(streams("23")["stdout"], 1) == [Init("34260617-a921-4320-bc93-abda0e560c75", "")]


def test_quota_has_four_buckets_and_no_reset_in_1970():
    as_json, as_stream = (
        parse_quota(recorded("25", ".json").decode()),
        parse_quota(recorded("26", "").decode()),
    )
    assert [round(quota.remaining, 4) for quota in as_json] == [0.3729, 1, 1, 1]
    assert [quota.resets_at is None for quota in as_json] == [False, False, True, True]
    assert [round(quota.remaining, 4) for quota in as_stream] == [0.9401, 1, 1, 1]


def test_the_catalog_has_ids_and_labels():
    models = parse_models(recorded("27", ".txt").decode())
    assert (len(models), models[-1]) == (14, ("gpt-oss-120b-medium", "GPT-OSS 120B (Medium)"))


def test_doctor_sees_from_the_help_that_an_agy_is_too_old(user):
    script = user.root / "old-agy"
    script.write_text(f'#!/bin/sh\n[ "$1" = --help ] && cat {CAPTURES}/28-help.txt >&2 || echo 1.2.12\n')
    script.chmod(0o755)
    user.configure(command=str(script))
    assert "agy update" in user.run("doctor", status=1).stdout
