"""Algorithms that read CSR rows: searches, strong components, triangles and the like.

Every worker of a run executes the same code on its own copy of the per-vertex state. It reads only
its own rows, and after each step the workers tell each other what changed. So every decision that
steers the code must come out the same on all of them, whatever their devices.
"""
