"""What goes back to a run's photos: `report.html`, the front as a figure, and the baselines.

Imports `results` and `trainables`.
"""
