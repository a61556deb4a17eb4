"""The engine for any PyTorch module, and the readable reference for the compiled one."""
