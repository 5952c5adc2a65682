"""The networks that are searched, their cost and their files. Imports `spaces`."""
