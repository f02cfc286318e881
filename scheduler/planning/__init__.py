"""Decides which worker gets which blocks. It is pure, so `simulation` drives it with no cluster."""
