"""Choosing one model: limits, a device's own timings, the rule, and what to know beforehand."""
