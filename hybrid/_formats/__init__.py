"""Turns what users have into edges."""
