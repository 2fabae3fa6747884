"""Failures in OpenAI's shape, with the status and headers that its clients retry by."""

import math
from typing import Any

from harness.llm.errors import ErrorCode, RouteError

#: The status, OpenAI's name for the code where it has one, and whether trying again soon can help.
_MEANINGS: dict[ErrorCode, tuple[int, str, bool]] = {
    ErrorCode.INVALID_REQUEST: (400, "", False),
    ErrorCode.CONTEXT_WINDOW_EXCEEDED: (400, "context_length_exceeded", False),
    ErrorCode.AUTH: (401, "", False),
    ErrorCode.REGION: (403, "unsupported_country_region_territory", False),
    ErrorCode.TOOL_DENIED: (403, "", False),
    ErrorCode.UNKNOWN_MODEL: (404, "model_not_found", False),
    ErrorCode.QUOTA: (429, "insufficient_quota", False),
    ErrorCode.RATE_LIMIT: (429, "rate_limit_exceeded", True),
    ErrorCode.UNKNOWN: (500, "", False),
    ErrorCode.TRANSPORT: (502, "", True),
    ErrorCode.SERVER: (502, "", True),
    ErrorCode.EMPTY_RESPONSE: (502, "", True),
    ErrorCode.NOT_INSTALLED: (503, "", False),
    ErrorCode.ABORTED: (503, "", True),
    ErrorCode.TIMEOUT: (504, "", True),
}
#: LiteLLM, and so aider, knows an overflow only by these words, and LangChain by the code within the message.
_OVERFLOW = "This model's maximum context length is exceeded (context_length_exceeded)."
_TYPES = {401: "authentication_error", 403: "permission_error", 429: "rate_limit_error"}


class ApiError(Exception):
    def __init__(
        self, status: int, code: str, message: str, *, param: str = "", headers: dict[str, str] | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.code = code
        self.param = param
        self.headers = headers or {}
        if status == 401:
            self.headers["www-authenticate"] = "Bearer"

    @classmethod
    def of(cls, error: RouteError) -> "ApiError":
        status, code, passing = _MEANINGS[error.code]
        # OpenAI's clients repeat every 429 and 5xx unless they are told not to.
        headers = {} if passing else {"x-should-retry": "false"}
        if error.retry_after_ms is not None:
            headers["retry-after"] = str(math.ceil(error.retry_after_ms / 1000))
        message = f"{error}\n{_OVERFLOW}" if error.code is ErrorCode.CONTEXT_WINDOW_EXCEEDED else str(error)
        return cls(status, code or error.code.lower(), message, headers=headers)

    @property
    def body(self) -> dict[str, Any]:
        kind = _TYPES.get(self.status, "invalid_request_error" if self.status < 500 else "server_error")
        return {"error": {"message": str(self), "type": kind, "param": self.param or None, "code": self.code}}
