"""The plugin host: hooks, mounting, live reload, and the way of a call to its route."""
