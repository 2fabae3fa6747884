"""What a user types after `plugin add`, as a source that can be stored and followed from anywhere."""

import os
import re
from dataclasses import dataclass, replace
from enum import Enum, auto
from pathlib import Path
from urllib.parse import SplitResult, quote, unquote, urlsplit

from packaging.requirements import InvalidRequirement, Requirement

from harness.errors import HarnessError
from harness.masking import MASK
from harness.profiles.distributions import normalized, path_of_url
from harness.profiles.manifest import Package

_FORMS = (
    "Give git+https://HOST/REPO[@REF][#subdirectory=DIR] (or git+ssh, git+file), github:OWNER/REPO, "
    "a wheel, an sdist, a folder, link:FOLDER or a registry name."
)
_ARCHIVES = (".whl", ".tar.gz", ".tgz", ".zip")
_NAMED_URL = re.compile(r"([\w.-]+\s*(?:\[[\w.,\s-]*\])?)\s*@\s*((?:git\+\w+|https?|file):.*)")
_SCP = re.compile(r"(?:git\+(?:ssh://)?)?([\w.-]+@[\w.-]+):(?!\d+/)/?([^/].*)")
_GITHUB = re.compile(r"github:([\w.-]+/[\w.-]+?)(?:\.git)?(?:[@#]([^#&=]+))?(?:[#&](subdirectory=.+))?")
# A `/`, `#` or `?` in a password ends the host early, and the real one turns up after it.
_SPILLED_PASSWORD = re.compile(r"[^/]*//[^/?#]*:[^/?#]*[/?#].*@[\w.-]+\.[a-z]{2,}(:\d+)?/", re.I)
_SECRET_PARAMETER = re.compile(r"token|key|sig|secret|passw|credential|auth", re.I)


class SourceKind(Enum):
    """The kinds of place that a package can come from."""

    GIT = auto()
    URL = auto()
    PATH = auto()
    LINK = auto()
    REGISTRY = auto()


@dataclass(frozen=True, slots=True)
class PackageSource:
    """Where a package comes from. As text it has no credentials."""

    kind: SourceKind
    #: An absolute URL or path, or a requirement. It holds no credentials.
    location: str
    #: The `name[extras]` of `name[extras] @ URL`.
    label: str = ""
    #: The URL with its credentials, where it had some. Only uv gets to see it.
    private: str = ""
    secrets: tuple[str, ...] = ()

    def __str__(self) -> str:
        """What the manifest stores."""
        return f"link:{self.location}" if self.kind is SourceKind.LINK else self._labelled(self.location)

    @property
    def requirement(self) -> Requirement | None:
        """Its name and extras, where they can be told without fetching it."""
        text = self.location if self.kind is SourceKind.REGISTRY else self.label
        return Requirement(text) if text else None

    @property
    def uv_arguments(self) -> list[str]:
        local = self.kind in (SourceKind.PATH, SourceKind.LINK)
        url = Path(self.location).as_uri() if local else self.private or self.location
        # uv's cache records the address of a download, with any token in it.
        options = ["--no-cache"] if self.secrets and self.kind is SourceKind.URL else []
        return ["--editable", url] if self.kind is SourceKind.LINK else [*options, "--", self._labelled(url)]

    def pinned(self, package: Package) -> "PackageSource":
        """The source of exactly what `package` records."""
        if self.kind is SourceKind.GIT and package.commit:
            parts = urlsplit(self.location)
            path = f"{parts.path.rsplit('@', 1)[0]}@{package.commit}"
            return replace(self, location=_join(parts._replace(path=path)))
        if self.kind is SourceKind.REGISTRY:
            return replace(self, location=f"{Requirement(self.location).name}=={package.version}")
        return self

    def masked(self, text: str) -> str:
        for secret in sorted(self.secrets, key=len, reverse=True):
            text = re.sub(rf"(?<![A-Za-z0-9]){re.escape(secret)}(?![A-Za-z0-9])", MASK, text)
        return text

    def _labelled(self, url: str) -> str:
        return f"{self.label} @ {url}" if self.label else url


def parse_spec(spec: str) -> PackageSource:
    """The source that a user typed. A project in the working directory beats a registry name."""
    spec = spec.strip()
    path = Path(os.path.expanduser(spec))
    if spec and any(os.path.isfile(path / file) for file in ("pyproject.toml", "setup.py")):
        return PackageSource(SourceKind.PATH, _absolute(spec))
    return parse_source(spec)


def parse_source(text: str) -> PackageSource:
    """Like `parse_spec`, but a bare name is always a registry's, as it is in a manifest."""
    if not text or text.startswith("-") or re.search(r"[\x00-\x1f]", text):
        raise HarnessError(f"that is nothing to install. {_FORMS}")
    if named := _NAMED_URL.fullmatch(text):
        return replace(parse_source(named[2]), label=str(_requirement(named[1])))
    scheme, _, rest = text.partition(":")
    if scheme == "link":
        return PackageSource(SourceKind.LINK, _absolute(rest))
    if scheme == "file":
        return PackageSource(SourceKind.PATH, _absolute(_path_in(text)))
    if scheme == "git+file":
        return _local_repository(text.removeprefix("git+"))
    if scheme == "github":
        return _github(text)
    if scp := _SCP.fullmatch(text):
        return _remote(f"git+ssh://{scp[1]}/{scp[2]}")
    if rest.startswith("//"):
        return _remote(text)
    mistyped_url = re.match(r"[^/\\]{2,}:.*@", text)
    if not mistyped_url and (text.endswith(_ARCHIVES) or re.search(r"^[.~]|[/\\]", text)):
        return PackageSource(SourceKind.PATH, _absolute(text))
    return PackageSource(SourceKind.REGISTRY, str(_requirement(text)))


def check_reachable(source: PackageSource) -> None:
    """Refuse a source that cannot be fetched, in fewer words than uv would use."""
    if source.kind not in (SourceKind.PATH, SourceKind.LINK):
        return
    path = Path(source.location)
    if not path.exists():
        raise HarnessError(f"{path} does not exist. {_FORMS}")
    if "#" in source.location:
        raise HarnessError(
            f"uv cannot install from {path}, because of the `#`. Move it, or rename that part."
        )
    if source.kind is SourceKind.LINK and not path.is_dir():
        raise HarnessError(f"link: takes a project's folder, but {path} is a file. Leave out `link:`.")
    if (path / "package.json").exists() and not (path / "pyproject.toml").exists():
        raise HarnessError(
            f"{path} is a JavaScript package. A bundle is a Python one, with a pyproject.toml."
        )


def _requirement(text: str) -> Requirement:
    try:
        requirement = Requirement(text)
    except InvalidRequirement:
        requirement = None
    if requirement is None or requirement.url or requirement.marker:
        # A mistyped URL may hold a password, so it is not repeated.
        raise HarnessError(f"cannot tell what {'that' if '@' in text else repr(text)} is. {_FORMS}")
    requirement.name = normalized(requirement.name)
    return requirement


def _absolute(path: str) -> str:
    return os.path.abspath(os.path.expanduser(path))


def _path_in(url: str) -> str:
    """The path of a `file:` URL, or of the near misses `file:../x`, `file://./x` and `file://~/x`."""
    rest = url.removeprefix("file:").removeprefix("//localhost").removeprefix("//")
    return str(path_of_url(f"file://{quote(rest, safe='/%:')}")) if rest.startswith("/") else unquote(rest)


def _local_repository(url: str) -> PackageSource:
    url, mark, fragment = url.partition("#")
    repository, ref = url, ""
    if "@" in url and not os.path.isdir(_absolute(_path_in(url))):
        repository, _, ref = url.rpartition("@")
    uri = Path(_absolute(_path_in(repository))).as_uri()
    return PackageSource(SourceKind.GIT, f"git+{uri}{'@' if ref else ''}{ref}{mark}{fragment}")


def _github(text: str) -> PackageSource:
    found = _GITHUB.fullmatch(text)
    if not found:
        raise HarnessError("write a GitHub source as github:OWNER/REPO[@REF][#subdirectory=DIR].")
    ref, fragment = f"@{found[2]}" if found[2] else "", f"#{found[3]}" if found[3] else ""
    return PackageSource(SourceKind.GIT, f"git+https://github.com/{found[1]}{ref}{fragment}")


def _remote(url: str) -> PackageSource:
    try:
        parts = urlsplit(url)
        valid = parts.hostname and (parts.port is None or parts.port > 0)
    except ValueError:
        valid = False
    if not valid or _SPILLED_PASSWORD.match(url):
        raise HarnessError("that URL has no valid host and port. In a password, write / # ? as %2F %23 %3F.")
    transport = parts.scheme.removeprefix("git+")
    if transport not in ("https", "http", "ssh"):
        raise HarnessError(f"cannot install from a {parts.scheme}: URL. {_FORMS}")
    kind = (
        SourceKind.URL
        if parts.scheme in ("https", "http") and parts.path.endswith(_ARCHIVES)
        else SourceKind.GIT
    )
    if kind is SourceKind.GIT:
        parts = parts._replace(scheme=f"git+{transport}")
    public, secrets = _without_credentials(parts)
    return PackageSource(kind, _join(public), private=_join(parts) if secrets else "", secrets=secrets)


def _without_credentials(parts: SplitResult) -> tuple[SplitResult, tuple[str, ...]]:
    """The URL without its credentials. Only ssh keeps the user's name, which elsewhere may be a token."""
    user, _, host = parts.netloc.rpartition("@")
    name, _, password = user.partition(":")
    keeps_name = parts.scheme == "git+ssh" and name
    secrets, query = [password] if keeps_name else [name, password], []
    for parameter in filter(None, parts.query.split("&")):
        key, _, value = parameter.partition("=")
        if _SECRET_PARAMETER.search(key):
            secrets.append(value)
        else:
            query.append(parameter)
    spellings = {form for secret in secrets if secret for form in _spellings(secret)}
    public = parts._replace(netloc=f"{name}@{host}" if keeps_name else host, query="&".join(query))
    return public, tuple(spellings)


def _spellings(secret: str) -> tuple[str, ...]:
    return secret, unquote(secret), quote(unquote(secret), safe="")


def _join(parts: SplitResult) -> str:
    """A URL from its parts. `urlunsplit` would drop the empty host of `git+file:///x`."""
    query, fragment = f"?{parts.query}" if parts.query else "", f"#{parts.fragment}" if parts.fragment else ""
    return f"{parts.scheme}://{parts.netloc}{parts.path}{query}{fragment}"
