"""The user's function as data, and all contact with the internals of JAX and XLA."""
