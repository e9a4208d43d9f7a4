"""Many cases at once: conform, import and sweep."""
