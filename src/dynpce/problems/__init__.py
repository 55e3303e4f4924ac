"""Ready-made problems. Each has `inputs`, and called on points it gives the response."""

from dynpce.problems.oscillators import Oscillator, duffing
from dynpce.problems.structures import Structure, three_mass

__all__ = ["Oscillator", "Structure", "duffing", "three_mass"]
