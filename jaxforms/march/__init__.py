"""Chaining subdomains across the span."""
