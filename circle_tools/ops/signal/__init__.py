"""The custom operators that turn sound into features, and back."""
