"""The gimv page of Dask's dashboard. Clients and workers log events; the scheduler draws them."""
