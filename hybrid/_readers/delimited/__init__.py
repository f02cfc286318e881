"""Reads edge lists and vertex lists, and divides any text among threads."""
