"""The CPU device: serial Numba kernels that release the GIL, on a pool of threads."""
