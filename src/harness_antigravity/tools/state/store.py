"""The store's former place."""

from harness_antigravity.conversations.store import Store as Store
