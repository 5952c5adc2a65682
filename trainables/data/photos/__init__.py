"""Opening, decoding, resizing and tinting images. Imports only `text_files` of `data`."""
