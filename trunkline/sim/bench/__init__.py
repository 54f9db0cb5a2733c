"""The benchmarks behind `trunkline bench`, for a whole gateway or for a worker alone."""
