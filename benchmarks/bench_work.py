"""The other MCP tools beside the npm server's: whole calls, to the finished result."""

import time
from contextlib import ExitStack
from functools import partial

from bench_mcp import NPM, Client, lenient_agy, make_tree, npm_server
from measure import Figure, milliseconds, side_by_side
from support.user import BIN, User

SLOW = "2 s start-up and 0.5 s answer"


def run(scratch):
    user = User(scratch / "user")
    user.agy.configure(record_messages=False)
    with ExitStack() as stack:
        ours = stack.enter_context(Client([BIN / "antigravity-mcp"], user))
        npm = stack.enter_context(Client(command := npm_server(scratch), user))
        lenient = stack.enter_context(Client(command, user, PATH=lenient_agy(user)))

        def beside(what, work, peer=npm, rounds=5):
            timed = (partial(milliseconds, partial(work, client)) for client in (ours, peer))
            mine, theirs = side_by_side(*timed, rounds=rounds)
            return Figure(what, mine, "ms", theirs, NPM)

        small, large = (make_tree(scratch / f"tree-{files}", files) for files in (50, 500))
        yield beside("a background job to its end, instant agy", job)
        for files, tree, peer in ((50, small, npm), (500, large, lenient)):
            yield beside(
                f"a delegation in {files} files, to `collect`, instant agy", partial(delegation, tree)
            )
            change(tree)
            yield beside(f"a review of {files} changed files, instant agy", partial(review, tree), peer)

        user.agy.configure(startup=2, first_token=0.5)
        tasks = [{"task": f"Task {number}"} for number in range(4)]
        for what, work in (
            ("a review", partial(review, small)),
            ("a plan", partial(call, "plan-antigravity", goal="Tidy up", format="markdown")),
            ("a brainstorm", partial(call, "brainstorm", prompt="Names")),
            ("a batch of four tasks in turn", partial(call, "batch-antigravity", tasks=tasks)),
            ("a background job to its end", job),
            ("`list-models`", partial(call, "list-models")),
            ("`health`, after its first call", partial(call, "health")),
        ):
            yield beside(f"{what}, {SLOW}", work, rounds=1)


def call(tool, client, /, **arguments):
    result = client.request("tools/call", name=tool, arguments=arguments)
    assert not result["content"][0]["text"].startswith("❌"), result  # how the npm server fails
    return result.get("structuredContent")


def until_completed(client, task):
    status = partial(call, "bg-antigravity", client, action="status", taskId=task)
    while (state := status()["task"]["state"]) == "running":
        time.sleep(0.005)
    assert state == "completed", state


def job(client):
    until_completed(client, call("bg-antigravity", client, action="start", prompt="Work")["task"]["taskId"])


def delegation(tree, client):
    task = call("delegate-antigravity", client, task="Work", workingDir=str(tree))["taskId"]
    until_completed(client, task)
    assert call("delegate-antigravity", client, action="collect", taskId=task, cleanup=True)["cleaned"]


def review(tree, client):
    call("review-changes", client, uncommitted=True, workingDir=str(tree))


def change(tree):
    for file in tree.rglob("*.ts"):
        with file.open("a") as source:
            source.write("export const added = 1;\n")
