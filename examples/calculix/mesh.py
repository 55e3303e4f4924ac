"""Write mesh.inp: twenty quadratic beam elements along the length that is the argument."""

import sys
from pathlib import Path

nodes = [f"{k + 1}, {float(sys.argv[1]) * k / 40:.12e}, 0, 0" for k in range(41)]
elements = [f"{k + 1}, {2 * k + 1}, {2 * k + 2}, {2 * k + 3}" for k in range(20)]
Path("mesh.inp").write_text("\n".join(["*NODE", *nodes, "*ELEMENT, TYPE=B32R, ELSET=BEAM", *elements, ""]))
