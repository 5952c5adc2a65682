"""Training one candidate for one rung, on one process or several."""
