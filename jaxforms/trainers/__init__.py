"""Ways to fit the form on one subdomain, behind the protocol in `base`."""
