"""What users type, checked and turned into arrays; pytrees of those as flat vectors."""
