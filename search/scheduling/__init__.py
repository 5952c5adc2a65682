"""Trials' states, and what trains next. Imports `sampler` and `pareto`; no I/O and no Ray."""
