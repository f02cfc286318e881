"""The GPU device: CUDA kernels that CuPy compiles with NVRTC on first use."""
