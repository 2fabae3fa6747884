"""Our real messages through Google's agent runtime, which holds both the product and the simulator."""

import base64
import re
import subprocess
from pathlib import Path

import pytest

from harness import ErrorCode, Message, Request, Text
from harness_antigravity.agy.call import Call
from harness_antigravity.agy.launch import Containment, Launch
from harness_antigravity.route.live_checks import stripes
from support import google_runtime
from support.agy import inline
from support.agy_simulator import context, tools
from support.antigravity import READ, asking, error_of, flags, going_on, hosting, route_of

pytestmark = pytest.mark.anyio

#: Where Google compacts each model's conversation, less the 16,384 tokens by which agy is early.
COMPACTS_AT = {
    "gemini-4-neon-low": 495_616,
    "gemini-3.8-flash-high": 239_616,
    "claude-sonnet-4-6": 143_616,
    "gemini-3.1-pro-low": 111_616,
    "gpt-oss-120b-medium": 63_616,
}
LINES = {
    "English": "Line {:06} of a long and rather dull report.\n",
    "Chinese": "第{:06}行，一份又长又枯燥的报告。\n",
}
UNUSUAL = "می\u200cخواهم 👩\u200d💻 a\u200bb soft\xadhyphen "
UNUSUAL += "\ufeff \ue000 \u0378 \0\x1b\x7f\x85 \ufffd \u2028\xa0\t\r\n."


@pytest.fixture(scope="module")
def runtime(tmp_path_factory):
    if obstacle := google_runtime.obstacle():
        pytest.skip(obstacle)
    runtime = google_runtime.Runtime(tmp_path_factory.mktemp("google"))
    yield runtime
    runtime.close()


def received(played):
    """The user's messages that the model had in its last call, without the runtime's wrapper."""
    texts = (part.get("text", "") for turn in played["requests"][-1]["contents"] for part in turn["parts"])
    wrapped = (re.match(r"<USER_REQUEST>\n(.*?)(\n</USER_REQUEST>|\n\nNOTE: )", text, re.S) for text in texts)
    return [found[1] for found in wrapped if found]


def through(runtime, user, **options):
    """Send the runtime what the simulator was sent, under the same agent. Both must keep the same of it."""
    (name,) = flags(user.agy.sessions[-1])["agent"]
    body = (user.home / ".gemini/config/agents" / name / "agent.md").read_text().rpartition("---\n")[2]
    played = runtime.play([message["text"] for message in user.agy.messages], system=body, **options)
    assert received(played) == user.agy.remembered(user.agy.messages[0]["conversation"])
    return played


def report(language, size):
    """Numbered lines of exactly this many bytes."""
    line = LINES[language]
    count, rest = divmod(size, len(line.format(0).encode()))
    return "".join(map(line.format, range(count))) + "." * rest


def reading(path):
    arguments = {"AbsolutePath": str(path), "toolAction": "Reading", "toolSummary": "A read"}
    return {"parts": [{"functionCall": {"name": "view_file", "args": arguments}}]}


def tool_results(played):
    parts = (part for turn in played["requests"][-1]["contents"] for part in turn["parts"])
    return [part["functionResponse"] for part in parts if "functionResponse" in part]


@pytest.mark.parametrize("language", LINES)
@pytest.mark.parametrize("model", COMPACTS_AT)
async def test_the_largest_prompt_arrives_whole_and_the_next_is_refused(user, runtime, model, language):
    user.agy.configure(models={model: model})
    async with hosting() as host:
        refusal = await error_of(host, asking("x" * 2_000_000, model=model))
        largest = 3 * int(re.search(r"the limit is ([\d,]+)", refusal.message)[1].replace(",", ""))
        error = await error_of(host, asking(report(language, largest + 1), model=model))
        assert (error.code, user.agy.starts) == (ErrorCode.CONTEXT_WINDOW_EXCEEDED, [])
        await host.ask(asking(prompt := report(language, largest), model=model))
    played = through(runtime, user, compact_at=COMPACTS_AT[model])
    parts = (re.search(r"<(\w+:part)>(.*)</\1>", text, re.S)[2] for text in received(played))
    assert "".join(parts) == prompt
    assert len(played["requests"]) == len(user.agy.messages), "the runtime asked for a summary"
    assert largest > 0.9 * 3 * COMPACTS_AT[model], "the limit wastes room"


@pytest.mark.parametrize(("size", "compacts"), [(185_000, False), (197_000, True)])
def test_the_simulator_compacts_where_the_runtime_does(runtime, size, compacts):
    model, messages = "gpt-oss-120b-medium", [report("English", size // 2)] * 2
    played = runtime.play(messages, compact_at=COMPACTS_AT[model])
    assert (len(played["requests"]) > 2) == compacts
    assert (context.runtime_tokens(messages) > context.compaction_point(model)) == compacts
    assert {model: context.compaction_point(model) for model in COMPACTS_AT} == COMPACTS_AT


@pytest.mark.parametrize("message", [UNUSUAL, "x" * 200_000], ids=["cleaned", "cut"])
def test_the_simulator_cleans_and_cuts_as_the_runtime_does(runtime, message):
    assert received(runtime.play([message])) == [context.as_received(message)] != [message]


async def test_frames_tools_and_invisible_characters_arrive_as_they_were_sent(user, runtime):
    message = Message("user", (Text(UNUSUAL + inline({"call": "read", "args": {"path": "a"}})),))
    request = Request((message,), system="Be 简短.", tools=(READ,))
    async with hosting() as host:
        answer = await host.ask(request)
        await host.ask(going_on(request, answer, f"<b>&amp; {UNUSUAL}"))
    sent = [message["text"] for message in user.agy.messages]
    tag = re.search(r"<(\w+:call)>", sent[0])[1]
    call = f'<{tag}>{{"name": "read", "arguments": {{"path": "a"}}}}</{tag}>'
    played = through(runtime, user, replies=[{"parts": [{"text": call}]}])
    assert (received(played), len(sent), played["answers"][0]) == (sent, 2, call)
    assert "200B" in sent[1]
    assert "tools" not in played["requests"][0]


@pytest.mark.parametrize(
    "failure", [{"cut": True}, {"finish": "MAX_TOKENS"}, {"finish": "MALFORMED_FUNCTION_CALL"}]
)
def test_the_texts_of_a_retry_pile_up_in_both(user, runtime, failure):
    played = runtime.play(
        ["hi"], replies=[{"parts": [{"text": "one "}], **failure}, {"parts": [{"text": "two"}]}]
    )
    steps = inline({"cut": "one "}, {"retried": "broken-stream"}, "two")
    simulated = subprocess.run([user.agy.command, f"--print={steps}"], capture_output=True, text=True).stdout
    assert played["answers"] == [simulated.rstrip("\n")] == ["one two"]


async def test_each_page_of_a_long_list_of_files_is_read_whole(user, runtime):
    for number in range(900):
        (user.cwd / f"d{number}").mkdir()
        (user.cwd / f"d{number}" / "a.py").touch()
        (user.cwd / f"{'长' * 20}{number}.md").touch()
    async with hosting() as host:
        await route_of(host).agy.outcome(
            Call(Launch(Containment.READ_ONLY, str(user.cwd)), "hi", 60_000, keep=True)
        )
        pages = [*map(Path, re.findall(r"^(\S+) \(from ", user.agy.messages[0]["text"], re.M))]
        played = through(
            runtime, user, tools=["view_file"], workspace=pages[0].parent, replies=[*map(reading, pages)]
        )
        assert str(user.cwd) in received(played)[0]
        for page, result in zip(pages, tool_results(played), strict=True):
            shown = re.findall(r"^\d+: (.+)", result["response"]["output"], re.M)
            assert shown == page.read_text(encoding="utf-8").splitlines()
    assert len(pages) > 2


def test_the_read_tool_has_the_simulators_limits_and_shows_an_image(runtime, tmp_path):
    (tmp_path / "tall.txt").write_text("line\n" * 1000)
    (tmp_path / "wide.txt").write_text(("@" * 999 + "\n") * 100)
    (tmp_path / "a.png").write_bytes(picture := stripes(["red", "blue"]))
    replies = [reading(tmp_path / name) for name in ("tall.txt", "wide.txt", "a.png")]
    played = runtime.play(["hi"], tools=["view_file"], workspace=tmp_path, replies=replies)
    tall, wide, image = tool_results(played)
    assert tall["response"]["output"].count(": line\n") == tools.READ_LINES
    assert tools.READ_BYTES - 1000 < wide["response"]["output"].count("@") <= tools.READ_BYTES
    assert base64.urlsafe_b64decode(image["parts"][0]["inlineData"]["data"]) == picture
    assert str(tmp_path) not in str(played["requests"][0]), "a custom agent is told its workspace after all"


def test_the_tools_that_our_agents_name_are_alive_and_the_dead_ones_are_not_offered(runtime, tmp_path):
    (request,) = runtime.play(["hi"], tools=None, workspace=tmp_path)["requests"]
    offered = {tool["name"] for group in request["tools"] for tool in group["functionDeclarations"]}
    assert (offered >= tools.SHOWN_AS.keys(), offered & set(tools.DEAD)) == (True, set())
