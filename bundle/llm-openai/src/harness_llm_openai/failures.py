"""A server's refusal as one of the host's error codes. No I/O."""

import json
import re
import time
from collections.abc import Mapping
from contextlib import suppress
from typing import Any

from harness import ErrorCode, RouteError

_LONGEST_MESSAGE = 1000

# Servers disagree on statuses (a bad key is 400 at Gemini, no credit is 429 at OpenAI), so words come first.
_BY_WORDS = (
    (
        r"context[ _](length|size|window)|input token count.{0,40}exceeds|prompt is too long"
        r"|maximum (model|prompt) length",
        ErrorCode.CONTEXT_WINDOW_EXCEEDED,
    ),
    (r"insufficient[ _](quota|balance|credit)|credit balance|billing_hard_limit", ErrorCode.QUOTA),
    (r"unsupported_country|location is not supported", ErrorCode.REGION),
    (r"invalid_api_key|api key not valid", ErrorCode.AUTH),
    (r"model_not_found|\bmodels?\b.{0,200}\bnot (found|exist)|not a valid model", ErrorCode.UNKNOWN_MODEL),
    # llama.cpp answers 500, which callers would try again.
    (r"input is not supported", ErrorCode.INVALID_REQUEST),
)
#: A 429 that no wait of a minute will mend. Gemini says "quota" of its limits by the minute too.
_SPENT = re.compile(r"per[ _-]?(day|week|month)|daily|weekly|monthly|limit: 0\b|usage[ _]limit")
_BY_STATUS = {
    401: ErrorCode.AUTH,
    402: ErrorCode.QUOTA,
    403: ErrorCode.AUTH,
    408: ErrorCode.TIMEOUT,
    413: ErrorCode.CONTEXT_WINDOW_EXCEEDED,
    429: ErrorCode.RATE_LIMIT,
}
_ADVICE = {
    ErrorCode.AUTH: "Check the key in the variable that {row}.apiKeyEnv names.",
    ErrorCode.UNKNOWN_MODEL: "`harness models` lists the server's models.",
}


class Refusal(RouteError):
    """A server's error. `status` is None for one that arrives inside a stream."""

    def __init__(self, row: str, status: int | None, body: str, headers: Mapping[str, str]) -> None:
        error = _unwrapped(body)
        said = str(error.get("message") or error.get("detail") or body)
        if isinstance(metadata := error.get("metadata"), dict) and metadata.get("raw"):
            said += f": {metadata['raw']}"  # OpenRouter's own message is only "Provider returned error".
        said = " ".join(said.split())[:_LONGEST_MESSAGE]
        #: The error's code, type and message, for finding the cause in.
        self.words = f"{error.get('code') or ''} {error.get('type') or ''} {said}".lower()
        # In a stream, OpenRouter and llama.cpp give the status as the code.
        by_status = _by_status(status or (error["code"] if error.get("code") in range(400, 600) else None))
        code = next((code for pattern, code in _BY_WORDS if re.search(pattern, self.words)), by_status)
        if code is ErrorCode.RATE_LIMIT and _SPENT.search(body.lower()):
            code = ErrorCode.QUOTA
        advice = _ADVICE.get(code, "Check {row}.baseURL: it usually ends in /v1." if status == 404 else "")
        how = f"answered {status}" if status else "failed"
        message = f"the server {how}: {said}\n{advice.format(row=row)}"
        # Gemini names a wait of seconds for a quota that lasts all day.
        wait = _retry_after_ms(headers, self.words if code is ErrorCode.RATE_LIMIT else "")
        super().__init__(code, message.strip(), wait)


def _unwrapped(body: str) -> Mapping[str, Any]:
    with suppress(ValueError, RecursionError):
        match json.loads(body):
            case {"error": str(message)}:
                return {"message": message}
            case {"error": dict(error)} | [{"error": dict(error)}] | dict(error):  # Gemini's is in a list.
                return error
    return {}


def _by_status(status: int | None) -> ErrorCode:
    if status is None or status >= 500:
        return ErrorCode.SERVER
    return _BY_STATUS.get(status, ErrorCode.INVALID_REQUEST)


def _retry_after_ms(headers: Mapping[str, str], words: str) -> int | None:
    from email.utils import parsedate_to_datetime

    for name, scale in (("retry-after-ms", 1), ("retry-after", 1000)):
        if re.fullmatch(r"\d{1,9}(\.\d+)?", value := headers.get(name, "")):
            return round(float(value) * scale)
    with suppress(ValueError):
        return _until(parsedate_to_datetime(headers.get("retry-after", "")).timestamp())
    if re.fullmatch(r"\d{13}", reset := headers.get("x-ratelimit-reset", "")):  # OpenRouter
        return _until(int(reset) / 1000)
    stated = re.search(r"(?:retry|try again) in (\d{1,9}(?:\.\d+)?)s", words)
    return round(float(stated[1]) * 1000) if stated else None


def _until(moment: float) -> int:
    return max(round((moment - time.time()) * 1000), 0)
