"""What a model holds: its summary, its costs, its differences from another, and its parts."""
