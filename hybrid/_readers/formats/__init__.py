"""Reads the formats that are particular to graphs."""
