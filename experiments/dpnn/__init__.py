"""Experiments and benchmarks of the differential polynomial neural network."""
