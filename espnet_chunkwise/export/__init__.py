"""ONNX exports: writing them, and running them on onnxruntime."""
