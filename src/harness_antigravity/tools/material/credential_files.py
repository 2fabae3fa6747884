"""Knows by name the files that exist to hold credentials. All others are judged by their content."""

import os
import re
import sys
import time
from collections import deque
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import NamedTuple

from harness_antigravity.agy.workspace import DEPENDENCIES
from harness_antigravity.tools.material.assignments import is_translation

_FOLDERS = re.compile(r"(?:^|/)\.(?:aws|gnupg|kube|ssh|config/(?:gcloud|gh))(?:/|$)", re.IGNORECASE)
#: In a project these hold build files. Antigravity also keeps projects in its own folder.
_HOME_FOLDERS = re.compile(r"/\.(?:azure|docker|gemini(?!/antigravity[^/]*/scratch))(?:/|$)")
_NAMES = frozenset(
    """
    .dev.vars .flaskenv .renviron .secrets .netrc _netrc .npmrc .pypirc .pgpass .my.cnf .htpasswd .dockercfg
    .s3cfg .boto .git-credentials .vault-token .terraformrc credentials oauth_creds.json kubeconfig
    application_default_credentials.json .claude.json .sentryclirc rclone.conf .bash_history .zsh_history
    antigravity-oauth-token id_rsa id_dsa id_ecdsa id_ed25519 id_ecdsa_sk id_ed25519_sk
    """.split()  # noqa: SIM905
)
_ENDS = (".env", ".key", ".p8", ".p12", ".pfx", ".ppk", ".jks", ".keystore", ".kdbx", ".tfstate")
_ENV = re.compile(r"\.env(?:rc)?(?:[._-].*)?", re.DOTALL)
#: Samples of such a file, and source that describes or loads one.
_NOT_ENV = re.compile(r"[._-](?:example|sample|template|dist|schema)\b|\.(?:[cm]?[jt]s|py|rb|go|php|md)$")
_STORES = re.compile(r"\.?(?:secrets|credentials)(?:\.\w+)?\.(?:json|toml|ya?ml)|client_secret.*\.json")
#: How editors and people name a copy: `#NAME#`, `NAME~`, `NAME.~1~`, `NAME.bak`.
_COPY_END = re.compile(r"(?:\.~\d+~|[~#]|\.(?:bak|backup|old|orig|save|sw[op]))+$")
#: These often hold credentials, and as often hold none.
_SUSPECTS = re.compile(
    r"\.?(?:auth|tokens?|mcp|mcp_config|local\.settings|.*service.?account.*)\.json|\.yarnrc\.yml|hgrc"
    r"|.*\.(?:pem|tfvars|tfvars\.json)"
)
_MOST_ENTRIES = 200_000
_MOST_REMEMBERED = 30_000
#: Some disks count time in steps of two seconds, so a folder newer than this could change again unnoticed.
_SETTLING_SECONDS = 3


class CredentialFiles(NamedTuple):
    """What a search of some folders found, as absolute paths."""

    #: Files and folders that exist to hold credentials.
    certain: list[str]
    #: Files whose content must decide.
    suspects: list[str]
    #: False when the folders were too large to search to the bottom.
    is_complete: bool


class _Listing(NamedTuple):
    """One folder's entries by kind. Where a link leads can change with no change to the folder."""

    entries: int
    certain: list[str]
    suspects: list[str]
    folders: list[str]
    links: list[str]


def is_credential_folder(path: str) -> bool:
    """Whether a folder, written with slashes, is or lies in one where tools keep their sign-ins."""
    if "." not in path:
        return False
    home = (
        os.path.realpath(os.path.expanduser("~")).replace(os.sep, "/") if _HOME_FOLDERS.search(path) else ""
    )
    in_home = home and path.startswith(home) and _HOME_FOLDERS.match(path, len(home))
    return bool(in_home or _FOLDERS.search(path))


def is_credential_file(path: str) -> bool:
    """Whether the last name in a path, written with slashes, is that of a credential file or its copy."""
    name = _original(path.rpartition("/")[2])
    if _ENV.fullmatch(name):
        return not _NOT_ENV.search(name)
    if _STORES.fullmatch(name):
        return not (is_translation(path) or _NOT_ENV.search(name))
    return name in _NAMES or name.endswith(_ENDS) or path.endswith(".docker/config.json")


def is_credential_path(path: str) -> bool:
    """Whether a file is a credential file, or lies in a folder of them."""
    return is_credential_file(path) or is_credential_folder(path.rpartition("/")[0])


def find_credential_files(folders: Iterable[str]) -> CredentialFiles:
    """Search some folders, ignored files included and shallow ones first. It waits on the disk."""
    certain: list[str] = []
    suspects: list[str] = []
    waiting, seen, settled = deque(folders), 0, time.time() - _SETTLING_SECONDS
    while waiting and seen < _MOST_ENTRIES:
        try:
            status = os.stat(folder := waiting.popleft())
            # On Windows, some disks never change a folder's time.
            is_settled = max(status.st_mtime, status.st_ctime) < settled and sys.platform != "win32"
            stamp = status.st_ino, status.st_mtime_ns, status.st_ctime_ns
            listing = _remembered_listing(folder, stamp) if is_settled else _listing(folder)
        except OSError:
            continue
        seen += listing.entries
        certain += listing.certain
        suspects += listing.suspects
        waiting += listing.folders
        for link in listing.links:
            real = os.path.realpath(link)
            if os.path.isfile(real) and any(is_credential_path(Path(it).as_posix()) for it in (link, real)):
                certain += [link, real]
    return CredentialFiles(certain, suspects, is_complete=not waiting)


@lru_cache(maxsize=_MOST_REMEMBERED)
def _remembered_listing(folder: str, stamp: tuple[int, ...]) -> _Listing:
    """A folder's listing. Adding, removing or renaming an entry changes its `stamp`."""
    return _listing(folder)


def _listing(folder: str) -> _Listing:
    with os.scandir(folder) as scan:
        entries = list(scan)
    found = _Listing(len(entries), [], [], [], [])
    in_credential_folder = _FOLDERS.search(folder.replace(os.sep, "/"))
    for entry in entries:
        path = entry.path.replace(os.sep, "/")
        if entry.is_dir(follow_symlinks=False):
            if is_credential_folder(path) and not _is_agys_own(path):
                found.certain.append(entry.path)
            elif entry.name != ".git" and entry.name not in DEPENDENCIES:
                found.folders.append(entry.path)
        elif entry.is_symlink():
            found.links.append(entry.path)
        elif is_credential_file(path) or in_credential_folder:
            found.certain.append(entry.path)
        elif _SUSPECTS.fullmatch(_original(entry.name)) and entry.is_file():
            (found.certain if _is_agys_own(path) else found.suspects).append(entry.path)
    return found


def _is_agys_own(path: str) -> bool:
    """Whether a path is in agy's own folder. A rule for all of that would hide agy's own notes."""
    return "/.gemini" in path and is_credential_folder(path)


def _original(name: str) -> str:
    return _COPY_END.sub("", name.lower().removeprefix("#"))
