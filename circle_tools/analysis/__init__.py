"""Questions about models: what is in one, and where two runs of it part."""
