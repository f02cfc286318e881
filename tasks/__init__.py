"""What runs on a worker: graph building, block layouts, kernels and exchange. Private."""
