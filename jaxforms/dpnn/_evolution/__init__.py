"""The paper's networks, and the evolutionary trainer that it gives for them."""
