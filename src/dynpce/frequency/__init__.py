"""Harmonic systems and the errors of their surrogates."""
