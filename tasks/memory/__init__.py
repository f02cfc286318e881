"""Where a worker's blocks are: on its device, on the host or on disk."""
