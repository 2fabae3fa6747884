"""A prompt goes only where the user chose."""

import json

import pytest

pytestmark = pytest.mark.anyio


@pytest.fixture(autouse=True)
def catalogs(puppets):
    puppets.set("one", models={"grey": {}})
    puppets.set("two", models={"grey": {}, "org/macaw": {}, "big": {}})


@pytest.mark.parametrize(
    ("default", "wanted", "expected"),
    [
        ({}, "", "one:"),
        ({}, "two", "two:"),
        ({}, "two/any/thing", "two:any/thing"),
        ({}, "org/Macaw", "two:org/Macaw"),
        ({}, "GREY", "one:GREY"),
        ({}, "unlisted", "one:unlisted"),
        ({"provider": "two"}, "grey", "two:grey"),
        ({"provider": "two", "model": "one/x"}, "", "two:one/x"),
        ({"provider": "two", "model": "m"}, "two", "two:m"),
        ({"provider": "two", "model": "m"}, "one", "one:"),
        ({"model": "two/m"}, "", "two:m"),
        ({"model": "big"}, "", "two:big"),
        ({"provider": "gone"}, "one/m", "one:m"),
    ],
)
async def test_a_model_name_finds_its_route(puppets, call, default, wanted, expected):
    puppets.mount("one", "two", default_model=default)
    assert (await call(wanted)).text == expected


@pytest.mark.parametrize(
    ("rows", "wanted", "words"),
    [
        ({"off": ["two"]}, "two/llama", "row-two.disabled false"),
        ({"off": ["two"]}, "two", "row-two.disabled false"),
        ({"off": ["two"], "default_model": {"provider": "two"}}, "", "row-two.disabled false"),
        ({"off": ["two"], "default_model": {"model": "two/big"}}, "", "row-two.disabled false"),
        ({"broken": ["two"]}, "two/llama", "it is broken"),
        ({"broken": ["two"]}, "two", "it is broken"),
        ({"broken": ["one"]}, "", "it is broken"),
        ({"broken": ["one"]}, "grey", "it is broken"),
        ({}, "tow/llama", "write one/tow/llama"),
        ({"default_model": {"provider": "gone"}}, "", "default-model.provider"),
    ],
)
async def test_a_route_that_is_off_broken_or_misspelt_is_an_error(puppets, call, rows, wanted, words):
    puppets.mount("one", "two", **rows)
    error = (await call(wanted)).finish.error
    assert (error.code, puppets.asked) == ("UNKNOWN_MODEL", [])
    assert words in error.message


async def test_a_route_that_is_off_is_not_taken_for_the_start_of_an_id(puppets, call):
    puppets.set("one", models={"two/llama": {}})
    puppets.mount("one", "two", off=["two"])
    assert (await call("two/llama")).finish.error
    assert (await call("one/two/llama")).text == "one:two/llama"


async def test_an_id_with_a_slash_needs_no_route_where_the_default_one_lists_it(puppets, call):
    puppets.set("one", models={"meta/llama": {}}, known=False)
    assert (await call("meta/llama")).text == "one:meta/llama"


async def test_a_short_name_goes_where_models_has_listed_it(user, puppets, call):
    puppets.set("two", known=False)
    assert "two/big" in user.run("models").stdout
    assert (await call("big")).text == "two:big"
    puppets.mount("one", "two", off=["two"])
    assert "row-two.disabled false" in (await call("big")).finish.error.message
    assert puppets.asked == ["two"]


async def test_a_name_that_two_other_routes_list_is_not_guessed(puppets, call):
    puppets.mount("one", "two", "three")
    puppets.set("three", models={"big": {}})
    assert "two/big or three/big" in (await call("big")).finish.error.message


async def test_a_fault_in_one_routes_catalog_leaves_the_others_working(puppets, call):
    puppets.set("two", known="raises")
    assert (await call("unlisted")).text == "one:unlisted"
    puppets.mount("one", "two", broken=["two"])
    assert (await call("unlisted")).text == "one:unlisted"


def test_models_lists_the_routes_that_answer_and_reports_the_rest(user, puppets):
    puppets.set("two", models={})
    done = user.run("models", "--json", status=1)
    assert [(model["route"], model["id"]) for model in json.loads(done.stdout)] == [("one", "grey")]
    assert "two: TRANSPORT: no catalog" in done.stderr


@pytest.mark.parametrize("default", [{"provider": "tow"}, {"model": "tow/big"}])
def test_check_and_doctor_find_a_wrong_default(user, puppets, default):
    puppets.mount("one", "two", default_model=default)
    for command in (["config", "check"], ["doctor"]):
        done = user.run(*command, status=1)
        assert "the routes are one, two" in done.stdout + done.stderr
