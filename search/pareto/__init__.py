"""Dominance, hypervolume and learning-curve forecasts, on arrays. Imports nothing of ours."""
