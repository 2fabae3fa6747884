"""Hook specifications, mounting and live reload."""
