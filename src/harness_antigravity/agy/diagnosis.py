"""From agy's words to an error code and a fix. No I/O."""

import re

from harness import ErrorCode, RouteError
from harness_antigravity.agy.decoder import Ending, TurnEnd
from harness_antigravity.agy.secrets import masked

#: agy prints this and then waits a minute for a browser.
SIGN_IN_PROMPT = "Please visit the URL to log in"
#: It can also wait in silence, with only this in its log.
SIGN_IN_LOG_LINE = "triggering interactive OAuth"
MALFORMED_CALL = re.compile(
    r"(improperly formatted|malformed).function.call|invalid tool call|function call is empty"
    r"|improper format stop reason|unknown tool name",
    re.I,
)
OUTPUT_LIMIT = re.compile(r"output token limit|max tokens limit")

SIGN_IN_FIX = (
    "Run `agy` in a terminal and sign in. On macOS the sign-in is kept in the keychain, which an ssh "
    "session or a sandboxed app may be unable to open."
)
UPDATE_FIX = "This agy is too old to be kept contained. Run `agy update`."
_NETWORK_FIX = "agy cannot reach Google. Check the network, and the `proxy` setting if you need a proxy."
_TIMEOUT_FIX = "Allow more time (`timeoutMs`, `printTimeout`, or a tool's `timeout`), or ask for less."
_AGENT_FIX = "Check the `agent`, `geminiConfigDir` and `provisionAgent` settings with `harness doctor`."
_SERVER_FIX = "The service has a fault. Try again shortly."
_FALSE_429_FIX = (
    "With no time to wait, this may be no limit at all: Google also answers so when it refuses a prompt or "
    "a client, whatever quota is left, and a retry then gets the same. `harness quota` shows what is left, "
    "and `harness doctor` shows Google's rule for your sign-in."
)
_DOCTOR_FIX = "`harness doctor` checks the installation."

_NETWORK = (
    r"proxyconnect|dial tcp|no such host|connection (refused|reset)|network (error|issue|is unreachable)"
    r"|i/o timeout|TLS handshake|x509:|unexpected EOF|: EOF|stream was interrupted"
)

# The first match wins. "Eligibility check failed" prefixes network, outage and region errors alike,
# and a plan's quota and a key's rate limit are both a 429.
_CAUSES: tuple[tuple[str, ErrorCode, str], ...] = (
    (
        r"blocked by (Gemini's|content safety) filters|The prompt could not be submitted",
        ErrorCode.INVALID_REQUEST,
        "Google's filter stopped this request. It sometimes does so by mistake.",
    ),
    (
        r'not defined: -(settings|input-format|agent)\b|unknown setting "agentMode"',
        ErrorCode.NOT_INSTALLED,
        UPDATE_FIX,
    ),
    (
        r"flags? provided but not defined|flag needs an argument|unexpected argument|unknown setting",
        ErrorCode.INVALID_REQUEST,
        "Check the `args` and `settings` settings against `agy --help`.",
    ),
    (r"print timeout|DEADLINE_EXCEEDED", ErrorCode.TIMEOUT, _TIMEOUT_FIX),
    (
        r'conflicts with --effort|has no "\w+" effort|--effort is not supported|requires --effort',
        ErrorCode.INVALID_REQUEST,
        "Choose an effort that this model takes, or leave it out. `harness models` lists them.",
    ),
    (
        r"invalid model selection|unknown model key",
        ErrorCode.UNKNOWN_MODEL,
        "`harness models --refresh` lists the ids.",
    ),
    (
        r"plan model not specified",
        ErrorCode.UNKNOWN_MODEL,
        "agy could not load the model or its list of models. Check the network and the `proxy` setting, "
        "then `harness models --refresh`.",
    ),
    (
        r"(code|Error) 404|Requested entity was not found",
        ErrorCode.UNKNOWN_MODEL,
        "This account may be unable to use the model. `harness models --refresh` lists those that it can.",
    ),
    (r"unknown agent|failed to construct executor", ErrorCode.INVALID_REQUEST, _AGENT_FIX),
    (
        r"TOS_VIOLATION|violation of Terms of Service",
        ErrorCode.AUTH,
        "Google has suspended this account's access under its terms. Only Google can restore it.",
    ),
    (
        r"verify your account|valid license of this product",
        ErrorCode.AUTH,
        "Google wants something of this account first. Run `agy` in a terminal, and follow what it says.",
    ),
    (
        r"in your location|location is not supported",
        ErrorCode.REGION,
        "Google does not serve this account or this network's location.",
    ),
    (
        r"quota reached|quota will reset|exhausted your quota",
        ErrorCode.QUOTA,
        "Wait for the reset, or use a model of another group. `harness quota` shows what is left.",
    ),
    (
        r"credits balance|prepaid balance",
        ErrorCode.QUOTA,
        "Add to the balance, or wait for the plan's reset.",
    ),
    (
        # Clients retry a rate limit, and another route may take over from a spent quota.
        r"(?s)\A(?!.*(retryDelay|reset)).*Resource has been exhausted \(e\.g\. check quota\)",
        ErrorCode.INVALID_REQUEST,
        _FALSE_429_FIX,
    ),
    (
        r"RESOURCE.EXHAUSTED|(code|Error) 429|Resource has been exhausted",
        ErrorCode.RATE_LIMIT,
        "Wait, then try again.",
    ),
    (
        r"subscriber fell behind|connection to the agent was interrupted",
        ErrorCode.SERVER,
        "agy fell behind, as it can on a busy machine. Try again.",
    ),
    (
        OUTPUT_LIMIT.pattern,
        ErrorCode.INVALID_REQUEST,
        "The answer is longer than the model can write at once. Ask for less, or for it in parts.",
    ),
    (_NETWORK, ErrorCode.TRANSPORT, _NETWORK_FIX),
    (r"API key not valid|GEMINI_API_KEY environment", ErrorCode.AUTH, "Check `GEMINI_API_KEY`."),
    (
        r"authentication (required|failed|expired)|please sign in|UNAUTHENTICATED|(code|Error) 40[13]",
        ErrorCode.AUTH,
        SIGN_IN_FIX,
    ),
    (
        r"(code|Error) 5\d\d|\bUNAVAILABLE\b|high traffic",
        ErrorCode.SERVER,
        _SERVER_FIX,
    ),
    (
        MALFORMED_CALL.pattern,
        ErrorCode.SERVER,
        "The model kept making a call that agy could not use. Try again.",
    ),
    (r"must contain either output text or tool calls", ErrorCode.EMPTY_RESPONSE, "Try again."),
    (
        r"exceeds the maximum number of tokens|prompt is too long",
        ErrorCode.CONTEXT_WINDOW_EXCEEDED,
        "Shorten or compact the conversation.",
    ),
    (
        r"(^|error: )/\w+ ",
        ErrorCode.INVALID_REQUEST,
        "agy took the prompt for a command. `disableSlashCommands: true` sends it as text.",
    ),
    (
        r"stream input|--json-schema|INVALID_ARGUMENT|(code|Error) 400",
        ErrorCode.INVALID_REQUEST,
        "agy did not accept the request as it is.",
    ),
    (
        r"no space left on device|read-only file system",
        ErrorCode.UNKNOWN,
        "agy cannot save its conversation. Free some space, or make ~/.gemini writable.",
    ),
    (r"^interrupted$", ErrorCode.ABORTED, "Something else sent agy a signal."),
)
_SECONDS = {"h": 3600, "m": 60, "s": 1, "ms": 0.001}
_WORDS_LIMIT = 2000


def turn_failure(end: TurnEnd, stderr: str, log: str, exit_code: int | None, refusal_fix: str) -> RouteError:
    """Why a turn gave no answer."""
    if end.ending is Ending.TIMED_OUT or "print timeout after" in stderr:
        timeout = RouteError(ErrorCode.TIMEOUT, f"agy's print timeout cut the answer short.\n{_TIMEOUT_FIX}")
        return behind_timeout(end, log) or timeout
    if end.ending is Ending.REFUSED:
        what = f"its tool {end.tool}" if end.tool else "a tool"
        reason = f"agy stopped because {what} was refused the permission: {', '.join(end.denied)}."
        return RouteError(ErrorCode.TOOL_DENIED, f"{reason}\n{refusal_fix}".rstrip())
    if end.ending is Ending.FAILED or exit_code or SIGN_IN_PROMPT in stderr:
        return failure(end.error, stderr, log, exit_code)
    if end.ending is Ending.EMPTY:
        return RouteError(ErrorCode.EMPTY_RESPONSE, "agy ended its turn with no text. Try again.")
    return RouteError(ErrorCode.SERVER, "agy's answer broke off before its end. Try again.")


def behind_timeout(end: TurnEnd, log: str) -> RouteError | None:
    """The refusal that agy kept retrying until time ran out, if that is what it did. Waiting cures none."""
    if not end.after_error:
        # The result's error can then be one of an earlier turn.
        return None
    for words in (end.error, *re.findall(r"RESOURCE_EXHAUSTED.*", log)[-1:]):
        if (cause := _cause(words)) and (cause[0] is ErrorCode.QUOTA or cause[1] == _FALSE_429_FIX):
            return failure(words, "", "", None)
    return None


def failure(error: str, stderr: str, log: str, exit_code: int | None) -> RouteError:
    """Classify the error of a result, or what stderr says where there is none."""
    words = error or _complaint(stderr)
    # stderr is asked second: it adds the status, but also holds whatever agy's children printed.
    code, fix = _cause(words) or _cause("\n".join(re.findall(r"AGY_ERROR: .*", stderr))) or (None, "")
    if offline := _offline(code, words, log):
        code, fix, words = ErrorCode.TRANSPORT, _NETWORK_FIX, offline
    if code:
        return RouteError(code, f"agy says: {_shareable(words)}\n{fix}", _retry_after_ms(words))
    if error:
        return RouteError(ErrorCode.UNKNOWN, f"agy says: {_shareable(error)}\n{_DOCTOR_FIX}")
    how = f"was killed by signal {-exit_code}" if exit_code and exit_code < 0 else f"exited with {exit_code}"
    said = f" It says: {_shareable(words)}" if words else ""
    return RouteError(ErrorCode.SERVER, f"agy {how} before it had answered.{said}\nTry again. {_DOCTOR_FIX}")


def out_of_time(timeout_ms: float, doing: str) -> RouteError:
    """The error for a call whose own time ran out."""
    return RouteError(ErrorCode.TIMEOUT, f"{doing} after {round(timeout_ms / 1000, 2):g} s.\n{_TIMEOUT_FIX}")


def closing() -> RouteError:
    """The error for a call that the end of the program cut short."""
    return RouteError(ErrorCode.ABORTED, "the call was stopped because harness is closing.")


def _cause(words: str) -> tuple[ErrorCode, str] | None:
    return next(((code, fix) for pattern, code, fix in _CAUSES if re.search(pattern, words, re.I)), None)


def _offline(code: ErrorCode | None, words: str, log: str) -> str:
    """The log's line on a dead network, which elsewhere looks like a missing sign-in or model."""
    if code is ErrorCode.AUTH:
        found = re.search(r"token refresh failed due to network error.*", log)
    elif "plan model not specified" in words:
        found = re.search(rf"(?:{_NETWORK}).*", log)
    else:
        return ""
    return found[0] if found else ""


def _complaint(stderr: str) -> str:
    """The lines of stderr that explain an exit, without the help text or a sign-in link."""
    if SIGN_IN_PROMPT in stderr:
        return "Authentication required."
    lines = [line for line in stderr.partition("Usage of ")[0].splitlines() if line.strip()]
    errors = [line for line in lines if line.lower().startswith("error")]
    return "\n".join((errors or lines)[-5:])


def _shareable(words: str) -> str:
    # Masked first, so that the cut cannot leave a part of a secret.
    return masked(words.strip()[: 2 * _WORDS_LIMIT])[:_WORDS_LIMIT]


def _retry_after_ms(words: str) -> int | None:
    delay = re.search(r"(?:Resets in |reset after |retryDelay:)((?:\d+(?:\.\d+)?(?:ms|h|m|s))+)", words)
    if not delay:
        return None
    spans = re.findall(r"([\d.]+)(ms|h|m|s)", delay[1])
    return round(1000 * sum(float(number) * _SECONDS[unit] for number, unit in spans))
