"""The user's tables, and the scaled variables that a law reads from them."""
