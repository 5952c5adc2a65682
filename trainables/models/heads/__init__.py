"""Decoders, and networks that need no backbone. Imports no backbone."""
