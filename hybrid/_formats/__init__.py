"""Readers. Each turns one kind of input into a `Source`."""

FORMATS = (
    "edgelist",
    "adjlist",
    "parquet",
    "mtx",
    "metis",
    "dimacs",
    "rodinia",
    "graphalytics",
    "gimv",
)
OUTPUT_FORMATS = ("gimv", "edgelist", "parquet", "mtx", "rodinia")
