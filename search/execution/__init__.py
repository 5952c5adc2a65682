"""The machines that a search trains on."""
