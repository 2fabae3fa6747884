"""Made-up sessions through `harness serve`, one for each habit that coding clients are known to have.

The timing is that of `bench_traces`: a pause only where a person types. A model or an effort that `serve` was
never told about cannot be ready for its first call, so those sessions are judged after a restart.
"""

import copy
import time
from concurrent.futures import ThreadPoolExecutor

from bench_route import PEER, BareAgy, since
from bench_traces import TIMING, TYPING_SECONDS
from measure import Figure
from support.agy import inline
from support.gateway import Gateway
from support.user import User

MAIN, SMALL, OTHER = "gemini-3.8-flash-high", "gemini-3.8-flash-low", "gemini-3.1-pro-high"
TOOLS = [{"type": "function", "function": {"name": "read", "parameters": {"type": "object"}}}]
TITLE = {"type": "object", "properties": {"title": {"type": "string"}}, "required": ["title"]}
CALL = {"call": "read", "args": {}}


class Chat:
    """One conversation of a client. It adds the milliseconds of each call to `waits`."""

    def __init__(self, gateway, waits, system="You are a coding agent. " * 400, **options):
        self.gateway, self.waits = gateway, waits
        self.options = {"model": MAIN, "tools": TOOLS} | options
        self.messages = [{"role": "system", "content": system}]

    def side(self, system, **options):
        """Another conversation of the same client, without tools unless they are given."""
        return Chat(self.gateway, self.waits, system, **self.options | {"tools": None} | options)

    def fork(self, **options):
        fork = copy.copy(self)
        fork.messages, fork.options = list(self.messages), self.options | options
        return fork

    def say(self, text, reply="Done."):
        """Send a user's message, or a result if a call is open, and have the model give this reply."""
        calls = self.messages[-1].get("tool_calls")
        sender = {"role": "tool", "tool_call_id": calls[0]["id"]} if calls else {"role": "user"}
        self.messages.append(sender | {"content": f"{text} {inline(reply)}"})
        began = time.perf_counter()
        response = self.gateway.post(self.messages, **self.options)
        self.waits.append(since(began))
        assert response.status_code == 200, response.text
        self.messages.append(response.json()["choices"][0]["message"])

    def work(self, task, steps=2):
        """A whole turn, with this many tool calls."""
        for step in range(steps + 1):
            self.say(f"{task}, step {step}.", CALL if step < steps else "Done.")


def typed(count):
    for number in range(count):
        time.sleep(TYPING_SECONDS)
        yield f"Task {number}"


def at_once(*jobs):
    with ThreadPoolExecutor(len(jobs)) as threads:
        list(threads.map(lambda job: job(), jobs))


def plain_tool_loop(chat):
    for task in typed(3):
        chat.work(task)


def fork_for_a_suggestion_after_every_turn(chat):
    for task in typed(4):
        chat.work(task, steps=1)
        chat.fork().say("Suggest what the user will type next.")


def title_with_a_schema(chat):
    schema = {"type": "json_schema", "json_schema": {"name": "title", "schema": TITLE}}
    titler = chat.side("Write a title.", response_format=schema)
    time.sleep(TYPING_SECONDS)
    at_once(lambda: titler.say("The task", '{"title": "A task"}'), lambda: chat.work("The task"))
    for task in typed(1):
        chat.work(task)


def compaction_without_tools(chat):
    for task in typed(3):
        chat.work(task, steps=1)
        chat.fork(tools=None).say("Summarise all this.", f"The summary of {task}.")
        chat.messages[1:] = [{"role": "user", "content": f"The summary of {task}."}]
        chat.work("Go on", steps=1)


def three_subagents_at_once(chat):
    for task in typed(2):
        chat.say(task, CALL)
        subagents = [chat.side(f"You are subagent {number}.", tools=TOOLS) for number in range(3)]
        at_once(*(lambda subagent=subagent, task=task: subagent.work(task) for subagent in subagents))
        chat.work("The reports")


def small_model_for_a_title_and_subagents(chat):
    time.sleep(TYPING_SECONDS)
    at_once(lambda: chat.side("Write a title.", model=SMALL).say("The task"), lambda: chat.work("The task"))
    for task in typed(2):
        chat.say(task, CALL)
        subagents = [chat.side(f"You explore {number}.", model=SMALL, tools=TOOLS) for number in range(2)]
        at_once(*(lambda subagent=subagent, task=task: subagent.work(task) for subagent in subagents))
        chat.work("The reports", steps=1)


def edited_history_and_a_model_for_commits(chat):
    chat.options["tools"] = None
    for task in typed(4):
        chat.say(f"{task}. Remember the format.")
        chat.messages[-2]["content"] = task
        chat.side("Write a commit message.", model=SMALL).say(f"The diff of {task}")


def effort_in_every_request(chat):
    chat.options |= {"model": "gemini-3.8-flash", "reasoning_effort": "medium"}
    title_with_a_schema(chat)


def model_that_is_not_the_default(chat):
    chat.options["model"] = OTHER
    fork_for_a_suggestion_after_every_turn(chat)


ON_THE_DEFAULT_MODEL = (
    plain_tool_loop,
    fork_for_a_suggestion_after_every_turn,
    title_with_a_schema,
    compaction_without_tools,
    three_subagents_at_once,
)
ON_OTHER_MODELS = (
    small_model_for_a_title_and_subagents,
    edited_history_and_a_model_for_commits,
    effort_in_every_request,
    model_that_is_not_the_default,
)


def run(scratch):
    peer_ms = one_call(User(scratch / "peer"))

    def figures(session):
        user, name = User(scratch / session.__name__), session.__name__.replace("_", " ")
        user.agy.configure(**TIMING)
        runs = {"": 0.25} if session in ON_THE_DEFAULT_MODEL else {", first use": None, ", restarted": 0.25}
        found = []
        for label, target in runs.items():
            with Gateway(user) as gateway:
                session(Chat(gateway, waits := []))
            what, peer = f"Total wait in {len(waits)} calls: {name}{label}", len(waits) * peer_ms / 1000
            found.append(Figure(what, sum(waits) / 1000, "s", peer, PEER, at_most=target))
        return found

    with ThreadPoolExecutor(3) as threads:
        for found in threads.map(figures, (*ON_OTHER_MODELS, *ON_THE_DEFAULT_MODEL)):
            yield from found


def one_call(user):
    """The milliseconds of a call that starts an agy of its own, at best."""
    user.agy.configure(**TIMING)
    waits = []
    for _ in range(2):
        began, bare = time.perf_counter(), BareAgy(user)
        bare.turn("A question.")
        waits.append(since(began))
        bare.close()
    return min(waits)
