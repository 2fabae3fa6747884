"""The simulated model: which steps answer a message.

Steps come from `<<sim [...] sim>>` in the message, else from the first rule that matches it, else from
"Reply with exactly: X", else the answer is "OK", or the least value that fits a schema. No steps make an
empty SUCCESS. Before them the model opens each attachment that the message names. A step is one of:

    "text", {"say": "text"}         text, streamed in deltas
    {"expand": "got \\1"}           text made from the rule's match
    {"recall": "regex"}             every match in the messages that the conversation still remembers
    {"call": NAME, "args": {...}}   a call of a client's tool, as tagged text
                                    "json": TEXT stands in for the call's JSON. "tag": NAME and
                                    "closing": NAME use another tag; "mistyped" is ours with a wrong mark
    {"open": "\\1/a.png"}           reads the file whose path is made from the rule's match
    {"run_on": seconds}             made-up results and further turns, for this long
    {"tool": NAME, "args": {...}}   one of agy's own tools; "force": true tries it although it was not offered
    {"cut": "text"}                 text whose step never ends
    {"find": NAME, "replace": [OLD, NEW]}    finds a file from what the prompt says, and edits it
    {"structured": {...}}           the result of a run with a schema; agy asks once more for a missing one
    {"fail": KIND or "text"}        an error from the service; see FAILURES
    {"retried": KIND or "text"}     the same, but agy asks again and the turn goes on
    {"sleep": seconds}, {"wait_for": path}, {"hang": true}, {"crash": status}
    {"stdout": "text", "repeat": n}, {"stderr": "text", "repeat": n}     raw output
"""

import json
import re

#: The text, the status and the code of each failure.
FAILURES = {
    "quota": ("Individual quota reached. Resets in 1h5m9s.", "RESOURCE_EXHAUSTED", 429),
    "credits": ("Your AI credits balance is too low to continue.", "RESOURCE_EXHAUSTED", 429),
    "rate-limit": (
        "agent executor error: Error 429, Message: You exceeded your current quota, "
        "Status: RESOURCE_EXHAUSTED, Details: [map[retryDelay:2s]]",
        "RESOURCE_EXHAUSTED",
        429,
    ),
    "outage": ("Eligibility check failed: UNAVAILABLE (code 503): try again later", "UNAVAILABLE", 503),
    "network": (
        "Eligibility check failed: proxyconnect tcp: dial tcp 127.0.0.1:9: connect: connection refused",
        "UNKNOWN",
        2,
    ),
    "region": (
        "FAILED_PRECONDITION (code 400): User location is not supported for the API use.",
        "FAILED_PRECONDITION",
        400,
    ),
    "revoked": ("Authentication expired. Please log back in.", "UNAUTHENTICATED", 401),
    "broken-stream": (
        "The stream was interrupted. Please continue the task you were working on.",
        "UNKNOWN",
        2,
    ),
    "malformed-call": (
        "Your previous response contained an improperly formatted function call",
        "UNKNOWN",
        2,
    ),
}


def steps_for(history, schema, world):
    """The steps for the last message of `history`, with every kind of text turned into `say`."""
    message = _whole_message(history)
    steps, match = _choose(message, world)
    if steps == ["OK"] and "reply only with OK" not in history[-1]:
        if schema:
            steps = [{"structured": example(schema)}]
        elif stated := re.search(r"^This reply must be one JSON value.*\n(.*)", message, re.MULTILINE):
            steps = [json.dumps(example(json.loads(stated[1])))]
    is_loading = "More follows." in message.rpartition(":part>")[2]
    paths = map(json.loads, re.findall(r'<m\w+:attachment path=("[^"]+")', "" if is_loading else message))
    reads = [{"tool": "read_file", "args": {"Path": path}} for path in dict.fromkeys(paths)]
    return reads + [each for step in steps for each in _as_speech(step, match, history)]


def _choose(message, world):
    _, found, rest = message.rpartition("<<sim ")
    if found and " sim>>" in rest:
        return json.loads(rest.partition(" sim>>")[0]), None
    for number, rule in enumerate(world["rules"]):
        match = re.search(rule["when"], message)
        uses = (world.claim(f"{number}-{use}") for use in range(rule["times"] or 0))
        if match and (rule["times"] is None or any(uses)):
            return rule["steps"], match
    _, found, rest = message.rpartition("Reply with exactly: ")
    return [rest.partition("\n")[0] if found else "OK"], None


def _as_speech(step, match, history):
    if isinstance(step, str):
        return [{"say": step}]
    if "expand" in step:
        return [{"say": match.expand(step["expand"])}]
    if "recall" in step:
        return [{"say": " ".join(found for text in history for found in re.findall(step["recall"], text))}]
    if "call" in step:
        expanded = {"json": match.expand(step["json"])} if match and "json" in step else {}
        return [{"say": _tagged_call(step | expanded, _mark(history))}]
    if "open" in step:
        return [{"tool": "read_file", "args": {"Path": match.expand(step["open"])}}]
    if "run_on" in step:
        mark = _mark(history)
        turn = f"\n<{mark}:result>\ninvented-result\n</{mark}:result>\nThat worked, so I go on."
        return [{"say": turn}, {"sleep": 0.1}] * round(step["run_on"] * 10)
    return [step]


def _mark(history):
    """The mark that the conversation's instructions show for a call."""
    shown = (re.search(r'^<(\w+):call>\{"name": "TOOL"', text, re.MULTILINE) for text in history)
    return next((found[1] for found in shown if found), "")


def _tagged_call(step, mark):
    """A call in the tag that the step names, else in the one shown, else in a guessed one."""
    ours = f"{mark}:call" if mark else "tool_call"
    tag = {"mistyped": f"{mark[:-1]}:call", None: ours}.get(step.get("tag"), step.get("tag"))
    text = step.get("json") or json.dumps({"name": step["call"], "arguments": step.get("args", {})})
    return f"<{tag}>{text}</{step.get('closing', tag)}>"


def _whole_message(history):
    """The last message; or, if it is the last part of a long one, all the parts joined."""
    last = re.match(r"Part (\d+)( of \d+)? of one long message", history[-1])
    if not last or "That was the last part" not in history[-1].rpartition(":part>")[2]:
        return history[-1]
    parts = (re.search(r"<(\w+:part)>(.*)</\1>", text, re.DOTALL) for text in history[-int(last[1]) :])
    return "".join(part[2] for part in parts if part)


def example(schema):
    """The least value that fits a simple schema."""
    if "enum" in schema:
        return schema["enum"][0]
    if schema.get("type") == "object":
        return {key: example(schema["properties"][key]) for key in schema.get("required", ())}
    examples = {"array": [], "boolean": True, "integer": 1, "number": 1.5, "string": "text"}
    return examples.get(str(schema.get("type")))
