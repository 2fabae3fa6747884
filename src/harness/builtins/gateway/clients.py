"""What the gateway knows of particular clients, by their user agent."""

import re

from harness import HttpError

#: opencode, and pi through OpenAI's JavaScript SDK, repeat every 429 and 5xx whatever the headers say.
_RETRIES_BY_STATUS = re.compile(r"opencode|ai-sdk/|OpenAI/JS")
#: They also repeat any call whose message holds one of these, such as a provider's words that we quote.
_RETRY_WORDS = re.compile(
    r"(?i)429|50[0234]|524|rate.?(limit|increased)|too.many|overloaded|unavailable|exhausted|capacity|error"
    r"|terminated|fetch|connect|socket|time.?out|timed out|try again|your request|retry delay|ended without"
)
_WORD_JOINER = "\u2060"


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
        # The character is invisible, so the user reads the same words.
        message = _RETRY_WORDS.sub(lambda word: _WORD_JOINER.join(word[0]), message)
    elif error.code == "invalid_request" and user_agent.startswith("claude-cli"):
        # After a 400, Claude Code sends the request up to three more times, each with fewer features.
        status = 424
    return HttpError(
        status, error.code, message, param=error.param, retryable=error.retryable, retry_after_ms=wait
    )
