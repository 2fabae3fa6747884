"""Keeps passwords and keys out of dumps, errors and logs."""

import re
from functools import lru_cache

MASK = "***"

_PASSWORD = re.compile(
    r"""
    # A token may stand where the user's name does, with no password or a dummy one.
      ((?i:https?|wss?|socks\w{0,2})://) [^\s/:@?\#"']+ (?=(?::|:x-oauth-basic)?@[^\s/@]*(?:[/\s]|$))
    # A password may hold `@` itself, so it runs to the last one before the host.
    | (://[^\s/:]*:) [^\s/]* (?=@)
    # It may hold a slash that its owner did not escape, where what comes before that is no port.
    | (://[^\s/:@\[]*:) (?!\d*/) [^\s@]{1,256} (?=@)
    # A proxy needs no scheme. Its port tells it from `github:owner/repo@ref`.
    | ((?<![^\s"'`=(])[^\s/:"'`=(]{1,256}:) (?!//) \S{1,256} (?=@[\w.-]{1,256}:\d{1,5}\b)
    """,
    re.VERBOSE,
)
# These are compiled on first use, because a cached dump needs none of them.
_PARAMETER = r"""([?&;#]([\w.-]{1,64})=)[^\s&#"'`<>]+"""
_ASSIGNMENT = r"""(?x)
    (?<![\w.-]) ( ([\w.-]{1,64}+) (?: = | \\?"?:\ ?\\?" | :\ (?i:(?:Bearer|Basic|Token)\ )? ) ) [^\s&;"'\\]+
"""
_OPTION = r"""(?<!\S)(--([\w-]{1,64}+)\ ++["']?)(?!-)[^\s"']+"""
_TOKEN = r"""(?x)
    (?<![\w-]) (?: sk-[\w-]{16,} | [sr]k_live_\w{16,} | AIza[\w-]{30,} | ya29\.[\w.-]{20,} | gh[pousr]_\w{20,}
    | github_pat_\w{20,} | glpat-[\w-]{16,} | xox[abprs]-[\w-]{10,} | (?:hf|gsk|npm)_[A-Za-z0-9]{30,}
    | AKIA[A-Z0-9]{16} | eyJ[\w-]{8,}+\.eyJ[\w-]{8,}+\.[\w-]+
    | (?<=Bearer\ )(?=[a-zA-Z]*+[\d_.-]\w)[\w.~+/=-]{8,}
    | (?: (?<=hooks\.slack\.com/services/) | (?<=discord\.com/api/webhooks/) ) [\w/-]{16,} )
  | -----BEGIN\ [A-Z ]{0,20}PRIVATE\ KEY-----[\s\S]*
"""
_SECRET_ENDINGS = (
    *("token", "secret", "password", "passwd", "passphrase", "authorization", "cookie", "credential"),
    *("credentials", "apikey", "apikeys", "accesskey", "privatekey", "secretkey", "subscriptionkey"),
    *("authkey", "masterkey", "signingkey", "encryptionkey", "licensekey", "sessionkey", "appkey"),
    *("secrets", "passwords", "accountkey", "clientkey"),
)
_SECRET_PARAMETERS = ("key", "auth", "sig", "pwd", "pass", "code")


@lru_cache(4096)
def is_secret_name(name: object) -> bool:
    """Whether a key, variable, header or option of this name is likely to hold a secret."""
    word = str(name)
    folded = word.lower().replace("_", "").replace("-", "")
    return not word.startswith(("no-", "--no-")) and (
        folded.rstrip("0123456789").endswith(_SECRET_ENDINGS)
        or folded == "pass"
        or word.endswith(("_KEY", "_PASS", "_PAT", "-Key", "-Auth"))
    )


def mask_urls(text: str) -> str:
    """Hide the password, the token and the secret query parameters of every URL in `text`."""
    if "@" in text:
        text = _PASSWORD.sub(rf"\1\2\3\4{MASK}", text)
    return re.sub(_PARAMETER, _masked_parameter, text) if "=" in text else text


def mask_text(text: str) -> str:
    """As `mask_urls`, and also hide well-known kinds of token, and what is assigned to a secret's name."""
    if "=" in text or ":" in text:
        text = re.sub(_ASSIGNMENT, _masked_assignment, mask_urls(text))
    if "--" in text:
        text = re.sub(_OPTION, _masked_assignment, text)
    return re.sub(_TOKEN, MASK, text) if len(text) > 14 else text


def _masked_parameter(found: re.Match[str]) -> str:
    name = found[2].lower()
    secret = (
        is_secret_name(name) or name in _SECRET_PARAMETERS or name.endswith(("signature", "_key", "-key"))
    )
    return found[1] + MASK if secret else found[0]


def _masked_assignment(found: re.Match[str]) -> str:
    return found[1] + MASK if is_secret_name(found[2]) else found[0]
