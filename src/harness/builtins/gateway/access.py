"""Who may call the gateway: a local program that holds the key."""

import hmac
import os
import re
import secrets
import sys
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from harness import HarnessError, HttpError, decode_text, write_atomically

KEY_VARIABLE = "HARNESS_API_KEY"
_LOOPBACK = ("127.0.0.1", "localhost", "[::1]")


@dataclass(frozen=True, slots=True)
class Key:
    """The secret that every request must carry."""

    secret: str = field(repr=False)
    #: Where it is stored, if anywhere.
    file: Path | None = None

    @classmethod
    def find(cls, state_dir: Path) -> "Key":
        """The environment's key, else the stored one, which is made on first use."""
        if secret := os.environ.get(KEY_VARIABLE, "").strip():
            return cls(_sendable(secret, KEY_VARIABLE, "Change it, or unset it"))
        file = state_dir / "gateway-key"
        try:
            if not _stored(file):
                from filelock import FileLock

                file.parent.mkdir(parents=True, exist_ok=True)
                # Two servers that start at once must end with the same key.
                with FileLock(file.with_suffix(".lock")):
                    if not _stored(file):
                        write_atomically(file, f"hk-{secrets.token_urlsafe(32)}\n".encode())
            return cls(_sendable(_stored(file), str(file), "Delete the file"), file)
        except UnicodeDecodeError:
            raise HarnessError(f"{file} is not text. Delete the file to get a new key.") from None
        except OSError as error:
            message = (
                f"cannot keep the gateway's key in {file}: {error.strerror}. Set {KEY_VARIABLE} instead."
            )
            raise HarnessError(message) from None

    def check(self, headers: Mapping[str, str]) -> None:
        """Raise unless one of the two headers holds the key. Anthropic's clients may send both."""
        scheme, _, token = headers.get("authorization", "").partition(" ")
        given = (token if scheme.lower() == "bearer" else "", headers.get("x-api-key", ""))
        if not any(key and hmac.compare_digest(key.strip().encode(), self.secret.encode()) for key in given):
            message = (
                "Missing or wrong key. Send `Authorization: Bearer KEY` or `x-api-key: KEY`; "
                "`harness serve` prints where it is."
            )
            raise HttpError(401, "invalid_api_key", message)


def check_caller(headers: Mapping[str, str], settings: Mapping[str, Any]) -> None:
    """Refuse a web page: it shows in `Origin`, or in `Host` when its DNS name was pointed at loopback."""
    host = re.sub(r":\d*$", "", headers.get("host", "")).lower()
    if host not in _LOOPBACK and host not in map(str.lower, settings["allowedHosts"]):
        message = f"The host {host!r} is not allowed. Use 127.0.0.1, or add it to gateway.allowedHosts."
        raise HttpError(403, "host_not_allowed", message)
    origin = headers.get("origin")
    if origin is not None and origin.lower() not in map(str.lower, settings["allowedOrigins"]):
        message = f"The origin {origin!r} is not allowed. If you trust it, add it to gateway.allowedOrigins."
        raise HttpError(403, "origin_not_allowed", message)


def _stored(file: Path) -> str:
    if not file.exists():
        return ""
    if sys.platform != "win32" and file.stat().st_mode & 0o077:
        raise HarnessError(
            f"other users can reach the gateway's key in {file}. "
            "Delete the file to get a new key, or keep this one with `chmod 600`."
        )
    return decode_text(file.read_bytes()).strip()


def _sendable(secret: str, place: str, fix: str) -> str:
    if not re.fullmatch(r"[!-~]+", secret):
        raise HarnessError(
            f"the key in {place} holds a space or a character outside ASCII, which clients cannot send. "
            f"{fix} to get a generated key."
        )
    return secret
