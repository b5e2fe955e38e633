"""Switches that depend on the state, each of which is a surface x(t, u) = bound.

A subdomain is trained with all modes held, and `exit` searches it for the first surface that it
passes. There the march restarts, and `crossing` takes the modes to the other side, or lets the
solution slide. `stance` is what is remembered in between.
"""
