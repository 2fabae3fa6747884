"""`harness launch`: a coding client on a private gateway."""
