"""Surrogates of frequency responses from samples alone."""
