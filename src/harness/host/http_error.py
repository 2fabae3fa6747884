"""A failure as an HTTP client is told of it."""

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


class HttpError(Exception):
    """A request that the gateway refuses, or a call that has failed. An endpoint's reader may raise it."""

    def __init__(
        self,
        status: int,
        code: str,
        message: str,
        *,
        param: str = "",
        retryable: bool = False,
        retry_after_ms: int | None = None,
    ) -> None:
        super().__init__(message)
        self.status = status
        #: A stable word for programs, such as `invalid_type`. It is OpenAI's, where OpenAI has one.
        self.code = code
        self.message = message
        #: The place in the request's body that is at fault, such as `messages[2].role`.
        self.param = param
        #: Whether the same request may succeed soon. If not, the reply says `x-should-retry: false`.
        self.retryable = retryable
        self.retry_after_ms = retry_after_ms

    @classmethod
    def of(cls, error: RouteError) -> "HttpError":
        """The status and code for a route's failure."""
        status, code, retryable = _MEANINGS[error.code]
        message = f"{error}\n{_OVERFLOW}" if error.code is ErrorCode.CONTEXT_WINDOW_EXCEEDED else str(error)
        code = code or error.code.lower()
        return cls(status, code, message, retryable=retryable, retry_after_ms=error.retry_after_ms)

    @property
    def body(self) -> dict[str, Any]:
        """The error as JSON, in OpenAI's shape."""
        kind = _TYPES.get(self.status, "invalid_request_error" if self.status < 500 else "server_error")
        error = {"message": self.message, "type": kind, "param": self.param or None, "code": self.code}
        return {"error": error}
