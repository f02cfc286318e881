"""What runs on a worker: graph building, block layouts, kernels and exchange. Private."""

VERSION = "0.2.0"
