"""Many solves at once: axes, one executor of blocks, and the labelled result."""
