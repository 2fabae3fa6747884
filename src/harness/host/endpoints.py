"""What a plugin gives to the gateway."""

from dataclasses import dataclass


@dataclass(frozen=True, slots=True)
class Endpoint:
    """One path that the gateway serves."""

    path: str

    @property
    def name(self) -> str:
        """What no two endpoints may share."""
        return self.path
