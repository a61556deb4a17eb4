"""An MLP policy as C99, for a device with no operating system."""
