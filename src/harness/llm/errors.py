"""How a call fails. The codes are stable: clients retry and compact by them."""

from enum import StrEnum

from harness.errors import HarnessError


class ErrorCode(StrEnum):
    """Why a call failed."""

    NOT_INSTALLED = "NOT_INSTALLED"
    AUTH = "AUTH"
    QUOTA = "QUOTA"
    RATE_LIMIT = "RATE_LIMIT"
    TRANSPORT = "TRANSPORT"
    SERVER = "SERVER"
    TIMEOUT = "TIMEOUT"
    REGION = "REGION"
    UNKNOWN_MODEL = "UNKNOWN_MODEL"
    INVALID_REQUEST = "INVALID_REQUEST"
    CONTEXT_WINDOW_EXCEEDED = "CONTEXT_WINDOW_EXCEEDED"
    TOOL_DENIED = "TOOL_DENIED"
    EMPTY_RESPONSE = "EMPTY_RESPONSE"
    ABORTED = "ABORTED"
    UNKNOWN = "UNKNOWN"


class RouteError(HarnessError):
    """A failed call. The message gives the cause and the fix."""

    def __init__(self, code: ErrorCode, message: str, retry_after_ms: int | None = None) -> None:
        super().__init__(code, message, retry_after_ms)
        self.code = ErrorCode(code)
        self.message = message
        self.retry_after_ms = retry_after_ms

    def __str__(self) -> str:
        return f"{self.code}: {self.message}"
