"""The old import path of `DshProfile`."""

from harness.profiles.dsh_profile import DshProfile as DshProfile
