"""What a model does not take, learned from its server's refusals. No I/O.

The protocol has no way to ask. A refused request costs no tokens, so the route sends it again, corrected.
"""

import re
from dataclasses import dataclass, field
from enum import Enum

from harness import Attachment, Request, nearest_effort

_EFFORT = re.compile(r"reasoning[_. ]?effort|does not support thinking|invalid (think|reasoning) value")
_LEVEL = re.compile(r"\b(?:none|minimal|low|medium|high|xhigh|max)\b")


class Quirk(Enum):
    """Each value finds the quirk in the lower-case words of a refusal."""

    NO_IMAGES = (
        r"image input is not supported|(not|that) support (image|vision|multimodal)|required for image input"
        r"|not a multimodal model|unknown variant .image_url|image_url is only supported"
    )
    NO_FILES = (
        r"unsupported content\[\]\.type|invalid message format|unknown variant .file\b|part type: .?file\b"
        r"|not support (file|pdf)"
    )
    NEEDS_REASONING = r"missing .?reasoning_content|reasoning_content.{0,40}(must be passed back|is missing)"
    NO_REASONING = r"\breasoning(_content|_details)?['\"`].{0,40}(unsupported|not permitted|not allowed)"
    NO_STREAM_OPTIONS = r"stream_options"
    MAX_COMPLETION_TOKENS = r"use .max_completion_tokens"
    NO_TEMPERATURE = r"unsupported (value|parameter): .temperature"


@dataclass
class Quirks:
    """All that is known of one model."""

    found: set[Quirk] = field(default_factory=set)
    #: For each effort that it refused, the one to send instead. Empty sends none.
    efforts: dict[str, str] = field(default_factory=dict)

    def effort(self, request: Request) -> str:
        return self.efforts.get(request.effort, request.effort) if request.nearest_effort else request.effort

    def learn(self, refusal: str, request: Request, sent: "Quirks") -> bool:
        """Whether the request is worth sending again. `sent` is what was known when it was written."""
        words = refusal.lower()
        if request.nearest_effort and (refused := sent.effort(request)) and _EFFORT.search(words):
            listed = set(_LEVEL.findall(words)) - {refused} if refused == request.effort else set()
            self.efforts[request.effort] = nearest_effort(refused, listed)
            return True
        blocks = (block for message in request.messages for block in message.content)
        kinds = {block.kind for block in blocks if isinstance(block, Attachment)}
        absent = {quirk for kind, quirk in BY_ATTACHMENT.items() if kind not in kinds}
        found = {quirk for quirk in set(Quirk) - absent - sent.found if re.search(quirk.value, words)}
        self.found |= found
        return bool(found)


BY_ATTACHMENT = {"image": Quirk.NO_IMAGES, "file": Quirk.NO_FILES}
