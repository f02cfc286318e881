"""Hands an algorithm and its arguments to the scheduler."""
