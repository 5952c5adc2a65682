"""Masks that need no training, for a front to be measured against. No torch."""
