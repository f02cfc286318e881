"""Drives a run from epoch to epoch, and gives an account of it."""
