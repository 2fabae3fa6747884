import json
import sys

import pytest

import harness

pytestmark = pytest.mark.anyio


async def test_two_rows_of_one_plugin_are_two_routes(rows):
    rows(a={"config": {"provider": "one"}}, b={"config": {"provider": "two", "word": "bye"}})
    async with harness.open_host() as host:
        answers = [await host.ask(request(model, "{word}")) for model in ("one", "two")]
        routes = list(host.routes.values())
    assert [answer.text for answer in answers] == ["hello", "bye"]
    assert all(route.closed for route in routes)


@pytest.mark.parametrize(
    ("row", "cause"),
    [
        ({"name": "unimportable"}, "a_library_that_is_missing"),
        ({"name": "misspelt"}, "Did you mean register_routes?"),
        ({"name": "unmarked"}, "@harness.hookimpl"),
        ({"config": {"word": "explode"}}, "http://me:***@proxy.invalid"),
        ({"config": {"word": {"__jsExpr": "process.env.WORD"}}}, "!!js"),
        ({"config": {"word": "nameless"}}, "has no `name`"),
        ({"config": {"word": "slashed"}}, "holds a slash"),
        ({"config": {"word": "forgetful", "provider": "other"}}, "ZeroDivisionError"),
        ({"config": {"word": "unlisted"}}, "must return a list"),
        ({}, "already has a route named parrot"),
    ],
)
def test_a_row_that_fails_is_named_while_the_others_run(user, rows, row, cause):
    rows(good={}, bad=row)
    done = user.run("ask", '["{word}"]')
    assert done.stdout == "hello\n"
    assert "row bad" in done.stderr
    assert "cordis.patch.yml" in done.stderr
    assert cause in done.stderr
    assert cause in user.run("doctor", status=1).stdout


@pytest.mark.parametrize("words", [("--verbose", "models"), ("models", "--verbose")])
def test_verbose_shows_where_a_row_failed(user, rows, words):
    rows(good={}, bad={"name": "unimportable"})
    with user.start(*words) as process:
        assert 'unimportable_plugin/__init__.py", line 1' in process.communicate()[1]


@pytest.mark.parametrize(
    ("word", "cause"),
    [
        ("tool: Tool('t', None, {'type': 'object'}, print)", "`description`"),
        (
            "tool: Tool('t', '', {'type': 'object', 'properties': {'a': {'type': str}}}, print)",
            "no JSON Schema",
        ),
        ("tool: Tool('t', '', {'type': 'object', 'required': 'a'}, print)", "no JSON Schema"),
        ("tool: Tool('t', '', {'type': 'object'}, print, {'type': 'array'})", "`output_schema`"),
        ("tool: Tool('t', '', {'type': 'object'}, print, None, {'readOnlyHint': 'sure'})", "`annotations`"),
        ("prompt: Prompt('p', '', ('topic',), print)", "`PromptArgument`"),
        ("resolver: Resolver(print, 'fast')", "`names`"),
    ],
)
async def test_an_offer_that_would_spoil_the_list_of_all_fails_its_row(rows, word, cause):
    rows(good={}, bad={"name": "oddity", "config": {"word": word}})
    async with harness.open_host() as host:
        [(row, failure)] = host.mount_all().items()
        assert (row, cause in failure, host.tools, host.prompts) == ("bad", True, {}, {})


async def test_a_resolver_gives_a_name_its_meaning(rows):
    word = "resolver: Resolver({'best': ['parrot/grey']}.get, names=['best'])"
    rows(good={}, names={"name": "oddity", "config": {"word": word}})
    async with harness.open_host() as host:
        assert (host.aliases, (await host.ask(request("best", "{model}"))).text) == (["best"], "grey")


@pytest.mark.parametrize(
    ("resolve", "said"),
    [
        ("lambda name: 1 / 0", "resolver of row bad.*ZeroDivisionError"),
        ("lambda name: 'parrot/grey'", "resolver of row bad.*list of names"),
        ("lambda name: [None]", "resolver of row bad.*list of names"),
        ("lambda name: [name + 'x']", "never reach a model"),
    ],
)
async def test_a_fault_in_a_resolver_fails_the_call(rows, resolve, said):
    rows(good={}, bad={"name": "oddity", "config": {"word": f"resolver: Resolver({resolve})"}})
    async with harness.open_host() as host:
        with pytest.raises(harness.RouteError, match=said):
            await host.ask(request("parrot/grey", "hi"))


@pytest.mark.parametrize("finding", ["Finding('disk', 'failed', 'full')", "__import__('sys').exit(0)"])
def test_a_check_that_misbehaves_counts_as_an_error(user, rows, finding):
    rows(good={}, bad={"name": "oddity", "config": {"word": f"finding: {finding}"}})
    assert "bad\n  error    check" in user.run("doctor", status=1).stdout


@pytest.mark.parametrize("junk", [7, ["grey"]])
async def test_a_route_that_answers_with_junk_spoils_no_other_routes_answer(rows, junk, caplog):
    async def answer(**options):
        return junk

    rows(good={}, bad={"config": {"provider": "bad"}})
    async with harness.open_host() as host:
        bad = host.routes["bad"]
        bad.models = bad.quota = answer
        bad.describe, bad.prepare = lambda name: junk, lambda request: 1 / 0
        for answers, failures in (await host.query_models(), await host.query_quotas()):
            assert (list(answers), list(failures)) == (["parrot"], ["bad"])
        with pytest.raises(harness.RouteError, match=r"route bad failed.*describe"):
            host.describe("bad/grey")
        host.prepare(request("bad/grey"))
        assert "route bad could not prepare" in caplog.text


async def test_a_disabled_row_is_not_imported(rows):
    rows(off={"disabled": True})
    async with harness.open_host() as host:
        with pytest.raises(harness.RouteError, match="profile birds has no route"):
            await host.ask("[]")
    assert "parrot_plugin" not in sys.modules


def test_every_exported_name_exists():
    assert all(getattr(harness, name) for name in harness.__all__)
    with pytest.raises(AttributeError):
        harness.not_exported  # noqa: B018


def request(model, *steps):
    return harness.Request((harness.Message.user(json.dumps(steps)),), model=model)
