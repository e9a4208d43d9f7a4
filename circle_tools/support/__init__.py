"""Plumbing that every layer may use: wording, files, archives and optional packages."""
