"""Sums of tones whose amplitudes and frequencies drift, for nonlinear systems with several modes."""
