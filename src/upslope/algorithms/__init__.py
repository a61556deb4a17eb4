"""One iteration of each algorithm, in the order of its paper."""
