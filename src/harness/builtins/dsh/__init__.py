"""A route inside DeepSeek Harness (dsh): connecting it, and the Python half of the shim."""
