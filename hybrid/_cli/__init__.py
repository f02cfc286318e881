"""The `gimv` command."""
