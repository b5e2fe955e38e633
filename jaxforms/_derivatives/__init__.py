"""Derivatives of a solve, from the equations that its subdomains satisfy.

`rules` is the place to start reading. It marches once more, keeping a tape; `directions` makes
that march fine enough for the derivatives; `replay` states the equations of one subdomain;
`sensitivities` solves their linearisation along the chain; `results` turns that into a record.
"""
