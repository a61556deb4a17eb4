"""How well each learner does with nothing set, on other people's tasks and our own: `python -m benchmarks.quality`.

A score is 0 at the task's floor, the better of random play and the best constant action, and 1 at its yardstick. A run
collapses if it scores under 0.1. The third-party tasks need the packages that `make quality` installs.
"""
