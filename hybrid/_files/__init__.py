"""Paths and URLs, as streams of bytes to read or as places to write."""
