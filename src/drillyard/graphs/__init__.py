"""Torch functions as ONNX graphs: for Unity, for acting, and for gradient steps too small for torch to be quick."""
