"""`gimv bench`: timings through the public API, beside other tools."""
