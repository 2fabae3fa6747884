"""Google's rule on driving agy from another program, and which sign-in it applies to.

Nothing here opens a file that holds a credential.
"""

import hashlib
import os
import re
from contextlib import suppress
from pathlib import Path

from harness import Note
from harness_antigravity.agy.settings import Settings
from harness_antigravity.agy.workspace import SETTINGS_FILE, saved_settings

RULE = (
    "On a personal plan (Free, AI Plus, Pro, Ultra), Google does not permit another agent, a loop or a queue "
    "to drive agy, nor replacing its system instructions, and harness does those things. Enforcement is "
    "automated and can suspend the account. The source is a maintainer's answer, as others report it "
    "(https://github.com/google-antigravity/antigravity-cli/issues/1493)."
)
KEY_COMMAND = "harness config set llm-antigravity.settings.modelProvider gemini"
RULE_FIX = (
    "A Gemini API key and Google Cloud credentials have their own terms. For a key, export GEMINI_API_KEY "
    f"and run `{KEY_COMMAND}`."
)


def uses_key(settings: Settings) -> bool:
    """Whether calls go out with a Gemini API key."""
    return bool((saved_settings() | settings["settings"]).get("modelProvider") == "gemini")


def usage_rule(settings: Settings) -> str:
    """The rule and the way around it. Empty where the settings show a key or Cloud credentials."""
    cloud = os.environ.get("AGY_ADC_AUTH") == "true" or saved_settings().get("gcp")
    return "" if cloud or uses_key(settings) else f"{RULE} {RULE_FIX}"


def first_notice(settings: Settings, state_dir: Path, caller: str) -> tuple[Note, ...]:
    """The rule as a notice, the first time that a front end gets a result. After that, nothing.

    Each front end has its own first time, because each may have another reader.
    """
    front_end = re.sub(r"\W", "-", caller.partition(":")[0], flags=re.ASCII)[:40] or "python"
    seen = state_dir / f"antigravity-rule-shown-{front_end}"
    if os.path.exists(seen) or not (rule := usage_rule(settings)):
        return ()
    with suppress(OSError):
        state_dir.mkdir(mode=0o700, parents=True, exist_ok=True)
        seen.touch(mode=0o600)
    return (Note("notice", rule),)


def account(settings: Settings) -> str:
    """Text that changes with the API key, the Cloud settings, or the date of agy's sign-in file.

    A change of a sign-in that is kept in the system's keyring cannot be seen.
    """
    if uses_key(settings):
        signs = [os.environ.get("GEMINI_API_KEY"), os.environ.get("GOOGLE_GEMINI_BASE_URL")]
    else:
        signs = [os.environ.get("AGY_ADC_AUTH"), str(saved_settings().get("gcp"))]
        with suppress(OSError):
            token_file = Path(os.path.expanduser(SETTINGS_FILE)).with_name("antigravity-oauth-token")
            signs.append(str(token_file.stat().st_mtime_ns))
    return hashlib.sha256(ascii([settings["command"], settings["args"], signs]).encode()).hexdigest()[:12]
