"""Scoring baselines as the run scored its trials: the cheap ones, and another tool's masks."""
