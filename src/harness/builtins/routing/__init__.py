"""The rows that decide which route and model answer a call."""
