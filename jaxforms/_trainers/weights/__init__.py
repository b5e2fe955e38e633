"""The trainers of all weights, which minimise the cost function of the paper."""
