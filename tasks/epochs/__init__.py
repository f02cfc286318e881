"""The Dask tasks of an epoch: one worker's part in some iterations, or in a traversal."""
