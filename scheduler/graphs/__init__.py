"""Builds a graph on a cluster, and gets it to every host."""
