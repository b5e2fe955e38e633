"""Timed switches and pulses, which are found before a subdomain is trained.

Between two switches lies a *phase*, in which the modes are held, so that the equation is smooth.
`phase` is the place to start reading.
"""
