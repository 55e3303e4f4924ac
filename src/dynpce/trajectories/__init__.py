"""Surrogates of time histories."""
