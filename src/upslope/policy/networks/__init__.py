"""What computes a policy's outputs and values from flat rows."""
