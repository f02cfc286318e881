"""What a worker keeps between tasks, under either of Dask's schedulers."""
