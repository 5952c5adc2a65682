"""Speed and search-efficiency measurements. Not installed with the package."""
