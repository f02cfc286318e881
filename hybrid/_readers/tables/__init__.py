"""Reads typed tables and other libraries' objects."""
