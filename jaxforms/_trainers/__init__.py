"""Fitting the form on one subdomain. The march knows a trainer only through `base`."""
