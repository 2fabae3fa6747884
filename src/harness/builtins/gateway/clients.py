"""What the gateway knows of particular clients, by their user agent."""

import re

from harness import HttpError

#: opencode, and pi through OpenAI's JavaScript SDK, repeat every 429 and 5xx whatever the headers say.
_RETRIES_BY_STATUS = re.compile(r"opencode|ai-sdk/|OpenAI/JS")


def caller_of(user_agent: str) -> str:
    """`gateway:` and the first word of the user agent, as in `gateway:claude` for `claude-cli/2.1`."""
    word = re.match(r"[a-z0-9]{1,32}", user_agent.lower())
    return f"gateway:{word[0]}" if word else "gateway"


def fit_error(error: HttpError, user_agent: str) -> HttpError:
    """A call's failure in the form that makes this client try again when that can help, and only then."""
    status, message, wait = error.status, error.message, error.retry_after_ms
    if user_agent.lower().startswith("codex"):
        # Codex stops only on 400 and on a spent quota, and repeats a 429 only if it is told how long to wait.
        if not error.retryable and status != 429:
            status = 400
        elif error.retryable and status == 429 and wait is None:
            wait = 5000
    elif not error.retryable and _RETRIES_BY_STATUS.search(user_agent):
        status = 402 if status == 429 else 400 if status >= 500 else status
        # pi also repeats a call whose message quotes one of those statuses.
        message = re.sub(r"\b(?:(4)29|(5)0[0234])\b", r"\1\2xx", message)
    return HttpError(
        status, error.code, message, param=error.param, retryable=error.retryable, retry_after_ms=wait
    )
