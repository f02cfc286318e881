"""OpenCL as a `Backend`, through PyOpenCL, with the little of CuPy's arrays that gimv uses."""

OPENCL_DEVICE = "GIMV_OPENCL_DEVICE"  # gpu, cpu, or a number from `gimv doctor`
