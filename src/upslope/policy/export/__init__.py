"""Taking a policy out of upslope: as an ONNX graph, or as an ordinary PyTorch module."""
