"""What is to be solved: the kinds of problem, and the flat system that each becomes."""
