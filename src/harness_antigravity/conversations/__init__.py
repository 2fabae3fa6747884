"""The store that all harness processes of a user share, and what it knows of agy's conversations."""
