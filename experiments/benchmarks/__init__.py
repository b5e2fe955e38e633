"""Speed and memory, side by side with other solvers. They need the extra `bench`."""
