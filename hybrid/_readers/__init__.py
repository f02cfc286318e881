"""Readers. Each turns one kind of input into a `Source`."""

NETWORKX_FORMATS = ("graphml", "gexf", "gml", "pajek")
FORMATS = (
    "edgelist",
    "adjlist",
    "parquet",
    "feather",
    "npy",
    "mtx",
    "metis",
    "dimacs",
    "rodinia",
    "graphalytics",
    *NETWORKX_FORMATS,
    "gimv",
)
OUTPUT_FORMATS = ("gimv", "edgelist", "parquet", "mtx", "rodinia", *NETWORKX_FORMATS)
DIRECTION_KEY = b"gimv.directed"  # in an Arrow or Parquet schema
