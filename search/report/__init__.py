"""`report.html`, and the front as a figure. Imports `results` and `trainables`."""
