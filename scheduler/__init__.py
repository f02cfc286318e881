"""Who runs what: cost model, placement, clusters, epochs and recovery. Private."""
