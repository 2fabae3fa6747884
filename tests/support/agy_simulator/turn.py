"""One turn: the steps on stdout, then a result that misleads as the real one does.

Beside the steps of `model.py` it takes these:

    {"cut": "text"}                          text whose step never ends, as when the connection breaks
    {"find": NAME}                           look for a file in the lists that the messages give, and quote it
    {"find": NAME, "replace": [OLD, NEW]}    the same, and edit it

A relative path in a tool's arguments is joined to the folder that the model takes for its workspace.
"""

import json
import os
import signal
import time

from . import context, finder, tools
from .conversation import tokens
from .model import FAILURES, example, steps_for
from .world import Exit, emit, write


class Interrupted(Exception):
    pass


class TimedOut(Exception):
    pass


class _Failed(Exception):
    pass


class _Refused(Exception):
    pass


class Turn:
    def __init__(self, session):
        self.session = session
        self.world = session.world
        self.conversation = session.conversation
        self.state = session.conversation.state
        self.response = ""
        self.extra = {}
        self.retrying = ""

    def run(self, message):
        """Answer, report, and raise `Exit` where the process ends with the turn."""
        ending = None
        try:
            signal.setitimer(signal.ITIMER_REAL, self.session.timeout)
            self._answer(message)
        except _Refused as refusal:
            write(2, f'jetski: no output produced — a tool required the "{refusal}" permission that ')
            write(2, "headless mode cannot prompt for, so it was auto-denied.\n")
        except Interrupted:
            self.extra |= {"status": "ERROR", "error": "interrupted", "finished_reason": "interrupted"}
            ending = Exit(1)
        except TimedOut:
            ending = self._timed_out()
        except _Failed as failure:
            ending = self._failed(*failure.args)
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)
        self.conversation.save([])
        if self.state["error"]:
            self.extra = {"status": "ERROR", "error": self.state["error"]} | self.extra
        if "structured" in self.state:
            self.extra["structured_output"] = self.state["structured"]
        if self.state["denied"] and self.world.since("1.1.27"):
            self.extra["denied_actions"] = self.state["denied"]
        self.session.report(self.response, **self.extra)
        if ending:
            raise ending

    def _answer(self, message):
        message = context.as_received(message)
        self.state["turns"] += 1
        self._step("user_input")
        if self.conversation.resumed:
            self.conversation.resumed = False
            self._step("system_message")
        self.fresh = tokens(message)
        forget = 0
        limit = self.world["compact_at"] or context.compaction_point(self.session.model)
        estimate = context.runtime_tokens([*self.conversation.history, message])
        if self.state["context"] and max(self.state["context"] + self.fresh, estimate) > limit:
            self._step("checkpoint")
            forget, self.state["context"] = len(self.conversation.history), 0
        if not self.state["context"]:
            self.fresh += 14_000 if self.state["tools"] is None else 900
        self.conversation.save([message], forget)
        for name in set(map(tools.registered_name, self.state["tools"] or ())) - tools.PERMISSIONS.keys():
            raise _Failed(
                f'failed to construct executor: unknown component: tool "{name}" not found in registry'
            )
        time.sleep(self.world["first_token"])
        steps = steps_for(self.conversation.history, self.session.schema, self.world)
        for number, step in enumerate(steps, 1):
            self._take(step, last=number == len(steps))
        if self.session.schema and not any("structured" in step for step in steps):
            self._insist()

    def _insist(self):
        """agy adds a turn of its own, in which the model answers from whatever it has."""
        self.world.record("insisted")
        self.state["turns"] += 1
        self._step("user_input")
        gives_in = self.world["gives_in"]
        self._take({"structured": example(self.session.schema)} if gives_in else {"say": "No."}, last=True)

    def _take(self, step, last):
        if "say" in step:
            self._say(step["say"] + ("\n" if last else ""))
        elif "tool" in step:
            self._use(step["tool"], step.get("args", {}), step.get("force"))
        elif "find" in step:
            self._find_and_edit(step["find"], step.get("replace"))
        elif "cut" in step:
            self.response += step["cut"]
            self._step("agent_response", "ACTIVE", text_delta=step["cut"])
        elif "structured" in step:
            extra = {"toolAction": "Completing task"} if self.session.schema else {}
            self._say(json.dumps(step["structured"] | extra) + "\n")
            if self.session.schema and self._offered("finish"):
                self._step("tool", "ACTIVE", tool_name="finish", tool_info={"name": "finish"})
                self._step("finish")
                self.state["structured"] = step["structured"]
        elif "fail" in step:
            raise _Failed(*FAILURES.get(step["fail"], (step["fail"],)))
        elif "retried" in step:
            self._retry(FAILURES.get(step["retried"], [step["retried"]])[0])
        elif "crash" in step:
            os._exit(step["crash"])
        elif "wait_for" in step:
            while not os.path.exists(step["wait_for"]):
                time.sleep(0.005)
        elif "sleep" in step or "hang" in step:
            time.sleep(step.get("sleep", 600))
        else:
            name = "stdout" if "stdout" in step else "stderr"
            write(1 if name == "stdout" else 2, step[name] * step.get("repeat", 1))

    def _say(self, text):
        size = self.world["delta_chars"]
        *early, last = [text[start : start + size] for start in range(0, len(text), size)] or [""]
        for piece in early:
            self.response += piece
            self._step("agent_response", "ACTIVE", text_delta=piece)
            if self.world["token_delay"]:
                time.sleep(self.world["token_delay"])
        self.response += last
        usage = {
            "input_tokens": self.fresh,
            "output_tokens": tokens(text) + 5,
            "thinking_tokens": 5,
            "cache_read_tokens": self.state["context"],
            "total_tokens": self.fresh + tokens(text) + 5,
        }
        self.state["usage"] = {key: total + usage[key] for key, total in self.state["usage"].items()}
        self.state["context"] += self.fresh + tokens(text)
        self.fresh = 0
        self._step("agent_response", **({"text_delta": last} if last else {}), usage=usage)

    def _retry(self, error):
        """The text so far stays in the response, and the next attempt's is added to it."""
        self._step("error_message")
        self.world.log(error)
        self.retrying = f"API error (attempt 1): {error}"
        if not self.world.since("1.5.13"):
            self.state["error"] = self.retrying

    def _offered(self, tool):
        if self.state["tools"] is None:
            return tool not in tools.DEAD
        dead = tool in tools.DEAD and self.world.since("1.5.0")
        return not dead and tool in map(tools.registered_name, self.state["tools"])

    def _find_and_edit(self, name, replacement):
        path = finder.find(
            name, self.conversation.history, lambda page: self._use("read_file", {"Path": page})
        )
        text = self._use("read_file", {"Path": path}) if path else ""
        if not replacement:
            self._say(text)
        elif replacement[0] in text:
            old, new = replacement
            self._use("edit_file", {"Path": path, "TargetContent": old, "ReplacementContent": new})

    def _use(self, tool, arguments, force=False):
        """Returns what the tool gave the model."""
        session, tool = self.session, tools.registered_name(tool)
        if not (force or self._offered(tool)):
            return ""
        self._say("")
        if path := tools.path_of(arguments):
            folder = finder.known_workspace(
                self.conversation.history, os.getcwd(), self.state["tools"] is None
            )
            path = os.path.join(folder, path)
        name = tools.SHOWN_AS.get(tool, tool)
        info = {"name": name, "parameters": {"Path": path} if path else arguments}
        self._step("tool", "ACTIVE", tool_name=name, tool_info=info)
        verdict = tools.verdict(tool, path, session.flags, session.settings, session.folders)
        self.world.record("tool", tool=name, verdict=verdict, path=path)
        action, display_name = tools.PERMISSIONS[tool]
        if verdict == "refuse":
            self._step("tool", tool_name=name, tool_info=info)
            if (denied := {"action": action, "display_name": display_name}) not in self.state["denied"]:
                self.state["denied"].append(denied)
            raise _Refused(action)
        try:
            if verdict == "deny":
                raise PermissionError(
                    f"Permission denied for {action}({path or '*'}). Matches user-configured deny rule."
                )
            info["output"] = tools.run(tool, path, arguments, session)
        except OSError as error:
            info["error"] = {"type": "TOOL_ERROR", "message": str(error)}
        self._step("tool", "ERROR" if "error" in info else "DONE", tool_name=name, tool_info=info)
        return info.get("output", "")

    def _step(self, kind, state="DONE", **fields):
        if self.session.streaming:
            update = {"conversation_id": self.conversation.id, "step_index": self.state["step"]}
            emit(
                {"event": "step_update", "step_update": update | {"state": state, "step_type": kind} | fields}
            )
        self.state["step"] += state != "ACTIVE"

    def _timed_out(self):
        limit = self.session.flags["print-timeout"]
        if self.world.since("1.4.11"):
            self.extra["finished_reason"] = "print_timeout"
        if not self.world.since("1.5.0"):
            write(2, f"[agy] print timeout after {limit} with turn in progress; returning partial output\n")
            return Exit(0)
        text = f"print timeout after {limit} with the turn still in progress; the response is partial"
        self.extra |= {"status": "ERROR", "error": self.retrying or text}
        details = {"short_error": text, "status": "DEADLINE_EXCEEDED", "reason": "print_timeout"}
        return Exit(3, f"error: {text}\nAGY_ERROR: {json.dumps(details | {'retryable': False})}\n")

    def _failed(self, text, status="UNKNOWN", code=2):
        self._step("error_message")
        self.state["error"] = text
        if self.world.since("1.4.11"):
            self.extra["finished_reason"] = "error"
        if not self.world["exit_on_error"]:
            return None
        # These lines follow the result, so a reader that stops at the result misses them.
        details = {"short_error": text, "status": status, "error_code": code, "retryable": code > 401}
        return Exit(3, f"error: {text}\nAGY_ERROR: {json.dumps(details)}\n")
