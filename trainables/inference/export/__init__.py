"""ONNX files: their graph, check and time. Imports the rest of `inference`."""
