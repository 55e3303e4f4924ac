"""Plumbing for files."""
