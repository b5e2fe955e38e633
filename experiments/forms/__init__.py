"""The tables and figures of the paper on collocation polynomial neural forms."""
