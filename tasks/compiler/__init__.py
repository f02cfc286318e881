"""Traces Python functions, and writes them as source for each kind of device."""
