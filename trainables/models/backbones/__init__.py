"""Pretrained networks as feature pyramids. Imports no head."""
