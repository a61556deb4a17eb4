"""How a worker in another process, or on another machine, is reached."""
