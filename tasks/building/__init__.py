"""The steps that turn edges into a graph's host copy. `gimv.scheduler.graphs.loading` runs them.

Steps hand each other files in scratch folders, so each needs memory only for the vertices and for
the pieces in flight, and any process of the host can run any of them.
"""
