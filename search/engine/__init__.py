"""Proposing candidates, ranking them and running them on Ray."""
