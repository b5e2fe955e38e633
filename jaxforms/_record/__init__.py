"""What a march leaves behind, how it is evaluated at any time, and how it is stored."""
