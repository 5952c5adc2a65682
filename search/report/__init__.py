"""`report.html`, and the front as a figure."""
