"""Opening, decoding, resizing and tinting images. Imports nothing else of `data`."""
