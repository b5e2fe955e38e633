"""A fitted model: its neurons, its predictions, its formula, its plots and its file."""
