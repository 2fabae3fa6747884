"""The shim and the relay inside the real dsh, over a scripted route."""

import json
import signal
import subprocess
import sys

import psutil
import pytest

from support.dsh import NO_TITLE, Dsh
from support.scripted_route import script
from support.user import REPOSITORY, eventually

pytestmark = pytest.mark.real_dsh

MODEL = "scripted/small"


@pytest.fixture
def dsh(user, scripted):
    dsh = Dsh(user)
    dsh.connect()
    yield dsh
    assert not dsh.survivors()


def probe(dsh, body, *patches):
    return dsh.probe(body, MODEL, patches)


def literal(*steps):
    return json.dumps(script(*steps))


def test_a_task_is_answered_and_the_route_gets_dshs_prompt_tools_and_folder(dsh, scripted):
    answer = dsh.run(script("你好\u2028", ["print", "{noise}"], "🙂"), model=MODEL).stdout
    assert answer == "你好\u2028🙂\n"
    assert not dsh.alive()
    step = next(request for request in scripted.requests if request["tools"])
    assert "read" in [tool["name"] for tool in step["tools"]]
    assert step["workspace"] == str(dsh.user.cwd)
    assert step["system"]
    assert (step["caller"], step["nearest_effort"], step["one_off"]) == ("dsh", True, False)
    [title] = (request for request in scripted.requests if not request["tools"])
    assert (title["caller"], title["one_off"]) == ("dsh:session-title", True)
    assert {message["role"] for message in step["messages"]} == {"user"}


def test_neither_a_package_in_the_project_nor_a_start_up_banner_is_taken_for_harness(dsh):
    dsh.user.write(dsh.user.root / "site/sitecustomize.py", "print('{a banner}', 5, sep='\\n', flush=True)")
    dsh.user.write(dsh.user.cwd / "harness/__init__.py", "raise SystemExit('the wrong one')")
    assert dsh.run("hi", model=MODEL).stdout.endswith("hello world\n")


def test_the_rows_config_is_one_more_layer_even_when_it_was_written_before_connecting(user, scripted):
    scripted.configure(greeting="ours", audience="ours")
    dsh = Dsh(user)
    user.write(dsh.patch, "- id: llm-scripted\n  config:\n    audience: theirs\n    provider: renamed\n")
    dsh.connect()
    assert dsh.run("hi", model="renamed/small").stdout == "ours theirs\n"


def test_a_bad_setting_in_the_row_fails_the_task_with_its_cause(dsh):
    patches = [{"id": "llm-scripted", "config": {"greting": "x"}}]
    assert "greeting" in dsh.run("hi", model=MODEL, patches=patches, status=1).stderr


def test_the_catalog_has_windows_and_efforts_and_follows_an_edit_of_our_patch(dsh):
    found = probe(
        dsh,
        f"""
        const listed = await ctx.llm.listModels('scripted')
        const large = await ctx.llm.resolveModelInfo('scripted', 'org/large')
        const patch = {json.dumps(str(dsh.user.config / "cordis.patch.yml"))}
        const before = fs.readFileSync(patch, 'utf8')
        fs.writeFileSync(patch, before.replace('"journal"', '"provider": "new", "journal"'))
        await until(() => ctx.llm.listProviders()[0].id === 'new')
        return {{ listed: listed.map(model => model.name), large, after: await say('hi') }}
        """,
    )
    assert found["listed"] == ["Small", "Large"]
    assert found["large"]["context"] == {"contextWindow": 500_000}
    assert [effort["id"] for effort in found["large"]["reasoning"]["efforts"]] == ["low", "high"]
    assert found["large"]["reasoning"]["defaultEffort"] == "high"
    assert found["after"] == {"text": "hello world", "kind": "stop"}


def test_calls_overlap_and_an_abort_stops_only_its_own(dsh, scripted, tmp_path):
    go = str(tmp_path / "go")
    kept, aborted, failed = probe(
        dsh,
        f"""
        const kept = say({literal("a", ["wait", go], "b")})
        const control = new AbortController()
        const abortAtText = chunk => chunk.text && control.abort()
        const aborted = await say({literal("c", ["wait", go], "d")}, control.signal, abortAtText)
        const failed = await say({literal(["fail", "RATE_LIMIT", 1500])})
        fs.writeFileSync({json.dumps(go)}, '')
        return [await kept, aborted, failed]
        """,
    )
    assert kept == {"text": "ab", "kind": "stop"}
    assert (aborted["text"], aborted["kind"]) == ("c", "aborted")
    assert failed["failure"] == {"code": "RATE_LIMIT", "message": "as scripted", "providerRetryAfterMs": 1500}
    assert len(scripted.events("cancelled")) == 1
    assert len({request["pid"] for request in scripted.requests}) == 1


def test_neither_a_lost_image_nor_an_unknown_block_is_dropped_in_silence(dsh, scripted):
    unknown = probe(
        dsh,
        """
        const attachment = { attachmentId: `sha256:${'0'.repeat(64)}`, name: 'a.png', width: 1, height: 1 }
        await say([{ type: 'image', attachment }, { type: 'image', attachment, offloaded: true }])
        return say([{ type: 'hologram' }])
        """,
    )
    lost, offloaded = scripted.requests[0]["messages"][0]["content"]
    assert lost == {"kind": "image", "name": "a.png", "url": ""}
    assert "left out" in offloaded["text"]
    assert "hologram" in unknown["failure"]["message"]


def test_the_files_that_the_release_wrote_work_unchanged(dsh, scripted):
    shim = subprocess.run(["git", "show", "0976831:bundle/dsh/shim.mjs"], cwd=REPOSITORY, capture_output=True)
    if shim.returncode:
        pytest.skip("needs the released commit of the repository")
    dsh.patch.with_name("harness-llm-scripted.mjs").write_bytes(shim.stdout)
    link = {
        "version": 1,
        "row": "llm-scripted",
        "provider": "scripted",
        "label": "Scripted",
        "command": [sys.executable, "-P", "-m", "harness"],
        "args": ["--profile=default", "connect", "dsh-relay"],
        "env": {"HARNESS_HOME": str(dsh.user.config)},
    }
    dsh.patch.with_name("harness-llm-scripted.json").write_text(json.dumps(link))
    done = dsh.run(script(["think", "hm", "signed"], "as before"), model=MODEL)
    assert (done.stdout, "hm" in done.stderr) == ("as before\n", True)
    # That shim cannot read an image, so dsh must go on putting text in its place.
    assert probe(dsh, "return ctx.llm.resolveModelInfo('scripted', 'small')")["inputModalities"] == ["text"]


def test_an_edit_of_the_row_in_dsh_replaces_the_child(dsh, scripted):
    override = json.dumps("- id: llm-scripted\n  config: {audience: again}\n")
    probe(
        dsh,
        f"""
        await say('hi')
        let pause = 350  // It doubles, so that a watcher which waits for the file to rest gets its turn.
        do {{
          fs.appendFileSync({json.dumps(str(dsh.patch))}, {override})
          await new Promise(resolve => setTimeout(resolve, pause *= 2))
        }} while ((await say('hi')).text !== 'hello again')
        return true
        """,
        {"id": "hmr", "disabled": False},  # on in the web profile
    )
    assert not psutil.pid_exists(scripted.requests[0]["pid"])


def test_a_child_that_dies_in_an_answer_is_restarted_and_dsh_asks_again(dsh, scripted, tmp_path):
    task = script("one ", ["once", str(tmp_path / "died"), ["die"]], "answer")
    assert dsh.run(task, model=MODEL, patches=[NO_TITLE]).stdout == "one answer\n"
    assert len({request["pid"] for request in scripted.requests}) == 2


@pytest.mark.parametrize("ending", [signal.SIGTERM, signal.SIGKILL])
def test_the_child_stops_its_call_and_ends_with_dsh(dsh, scripted, tmp_path, ending):
    with dsh.start(script(["wait", str(tmp_path / "never")]), model=MODEL, patches=[NO_TITLE]) as process:
        assert psutil.Process(eventually(lambda: scripted.requests, 60)[0]["pid"]) in dsh.alive()
        process.send_signal(ending)
    assert not dsh.survivors(10)
    assert scripted.events("cancelled")


def test_after_harness_has_moved_both_rows_say_so_and_no_namesake_on_the_path_is_run(dsh):
    dsh.connect("--tools")
    for file in (dsh.patch, dsh.patch.with_name("harness-llm-scripted.json")):
        file.write_text(file.read_text().replace(sys.executable, str(dsh.user.root / "gone/python")))
    failed = dsh.run("hi", model=MODEL, status=1)
    assert "run `harness connect dsh` again" in failed.stderr
    assert "harness-tools" in failed.stderr
