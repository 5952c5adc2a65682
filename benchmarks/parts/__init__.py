"""The parts of `benchmarks.speed`, one module per feature."""
