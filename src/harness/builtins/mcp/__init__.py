"""The plugins' tools and prompts behind the Model Context Protocol."""
