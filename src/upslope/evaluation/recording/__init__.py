"""Every step of some episodes: taking them down, writing and drawing them, and reading them back."""
