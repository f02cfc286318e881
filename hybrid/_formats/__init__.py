"""Readers. Each turns one kind of input into a `Source`."""

NETWORKX_FORMATS = ("graphml", "gexf", "gml", "pajek")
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
OUTPUT_FORMATS = ("gimv", "edgelist", "parquet", "mtx", "rodinia", *NETWORKX_FORMATS)
