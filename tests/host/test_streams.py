import json

import pytest

import harness


async def chunks_of(*steps, stop=()):
    async with harness.open_host() as host:
        request = harness.Request((harness.Message.user(json.dumps(steps)),), stop=stop)
        return [chunk async for chunk in host.stream(request)]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("ending", "code"),
    [({"fail": "QUOTA"}, "QUOTA"), ({"crash": "bug"}, "UNKNOWN"), ({"finish": None}, "UNKNOWN")],
)
@pytest.mark.parametrize("stop", [(), ("tial text",)])
async def test_a_broken_stream_keeps_its_text_and_ends_in_one_failure(rows, ending, code, stop):
    rows(a={})
    chunks = await chunks_of("par", "tial", ending, stop=stop)
    answer = harness.Answer.of(chunks)
    assert (answer.text, answer.finish.kind, answer.finish.error.code) == ("partial", "error", code)
    assert sum(isinstance(chunk, harness.Finish) for chunk in chunks) == 1


@pytest.mark.anyio
async def test_nothing_follows_the_finish(rows):
    rows(a={})
    answer = harness.Answer.of(await chunks_of("a", {"finish": "max-tokens"}, "b"))
    assert (answer.text, answer.finish.kind) == ("a", "max-tokens")


@pytest.mark.anyio
async def test_a_stop_sequence_ends_the_text_and_keeps_the_usage(rows):
    rows(a={})
    answer = harness.Answer.of(await chunks_of("one E", "ND two", stop=("END",)))
    assert (answer.text, answer.usage, answer.finish.kind) == ("one ", harness.Usage(3, 4), "stop")


async def answered_with(*chunks):
    async def answer(route, request):
        for chunk in chunks:
            yield chunk

    async with harness.open_host() as host:
        return [chunk async for chunk in host.stream("[]", answer=answer)]


CALL = harness.ToolCall("1", "add", "{}")
TEXT = [harness.BlockStart(0, "text"), harness.TextDelta(0, "hi"), harness.BlockEnd(0, harness.Text("hi"))]


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("given", "whole"),
    [
        (TEXT[1:2], TEXT),
        (TEXT[2:], TEXT),
        ([harness.BlockEnd(0, CALL)], harness.BlockWriter().tool_call(CALL)),
    ],
)
async def test_a_block_that_a_route_gives_in_part_is_made_whole(rows, given, whole):
    rows(a={})
    assert (await answered_with(*given, harness.Finish("stop")))[:-1] == whole


@pytest.mark.anyio
@pytest.mark.parametrize(
    ("chunks", "said"),
    [
        ([harness.TextDelta(0, None)], "NoneType"),
        ([harness.Usage(1, None)], "NoneType"),
        ([harness.BlockEnd(0, "hi")], "no block"),
        ([harness.ToolCallDelta(0, "1", "add", "[]"), harness.BlockEnd(0, CALL)], "different arguments"),
        ([harness.Finish("error")], "Finish.failed"),
        ([harness.Finish("error", ValueError())], "Finish.failed"),
        ([harness.Finish("length")], "max-tokens"),
    ],
)
async def test_a_malformed_chunk_fails_the_call_and_names_the_route(rows, chunks, said):
    rows(a={})
    error = (await answered_with(*chunks, harness.Finish("stop")))[-1].error
    assert error.message.startswith("route parrot failed")
    assert said in error.message


def test_an_error_code_may_be_given_as_text():
    assert harness.error_json(harness.RouteError("QUOTA", "spent"))["code"] == "QUOTA"


def test_ask_fails_on_an_answer_that_is_cut_short(user, rows):
    rows(a={})
    done = user.run("ask", '["half", {"finish": "max-tokens"}]', status=1)
    assert done.stdout == "half\n"
    assert "cut short" in done.stderr


def test_a_schema_never_makes_us_fetch_a_reference(tmp_path):
    (tmp_path / "other.json").write_text("{}")
    with pytest.raises(harness.RouteError, match=r"does not hold"):
        harness.schema_violation({"$ref": (tmp_path / "other.json").as_uri()}, 1)


@pytest.mark.parametrize("draft", [5, []])
def test_a_schema_whose_draft_is_no_text_is_an_invalid_request(draft):
    with pytest.raises(harness.RouteError, match="INVALID_REQUEST"):
        harness.check_schema({"$schema": draft})


@pytest.mark.anyio
@pytest.mark.parametrize("reads", [False, True])
async def test_only_a_route_that_asks_for_it_gets_earlier_reasoning(rows, reads):
    rows(a={})
    earlier = harness.Message("assistant", (harness.Reasoning("hm", "signed"), harness.Text("hi")))
    seen = []

    def answer(route, request):
        seen.extend(request.messages[0].content)
        return route.stream(request)

    async with harness.open_host() as host:
        host.routes["parrot"].reads_reasoning = reads
        request = harness.Request((earlier, harness.Message.user('["ok"]')))
        assert harness.Answer.of([chunk async for chunk in host.stream(request, answer=answer)]).text == "ok"
    assert tuple(seen) == earlier.content[not reads :]
