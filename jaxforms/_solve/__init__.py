"""One solve: its eager and traced drivers, and the `Solution` that users read."""
