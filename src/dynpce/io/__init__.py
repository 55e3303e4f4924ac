"""Saved surrogates."""
