"""The march: one subdomain after the other, from the start of the span to its end."""
