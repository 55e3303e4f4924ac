import os
import subprocess
import sys

import numpy as np

SCRIPT = """
import sys, numpy as np, dynpce as dp
from dynpce import _kernels
from dynpce._kernels import basis
assert ("avx2" in basis.__file__) == (_kernels.INSTRUCTIONS == "avx2")
inputs = dp.Inputs({"a": dp.uniform(low=1, high=1.3), "b": dp.normal(mean=0.1, std=0.01)})
x, t = inputs.sample(70, rng=0), np.linspace(0, 40, 801)
y = np.exp(-x[:, 1:] * t) * np.cos(x[:, :1] * t)
pce = dp.fit_pce(inputs, x, y[:, 50], degree=3, method="lars", folds=0)
warp = dp.fit_trajectories(inputs, x, y, t=t, method="linear", folds=0)
assert "numba" not in sys.modules and "matplotlib" not in sys.modules
np.savez(sys.argv[1], pce=pce.predict(x), warp=warp.predict(x), used=_kernels.INSTRUCTIONS)
"""


def test_both_builds_agree_and_fitting_needs_no_numba(tmp_path):
    for build in ("baseline", "best"):
        environment = os.environ | {"DYNPCE_KERNELS": build}
        subprocess.run([sys.executable, "-c", SCRIPT, tmp_path / build], env=environment, check=True)
    baseline, best = np.load(tmp_path / "baseline.npz"), np.load(tmp_path / "best.npz")
    assert baseline["used"] == "baseline"
    np.testing.assert_allclose(baseline["pce"], best["pce"], atol=1e-12)
    np.testing.assert_allclose(baseline["warp"], best["warp"], atol=1e-4)


def test_import_is_lazy_and_silent():
    script = "import sys, dynpce; assert not {'numpy', 'scipy', 'numba', 'matplotlib'} & set(sys.modules)"
    done = subprocess.run([sys.executable, "-c", script], capture_output=True, check=True)
    assert done.stdout == done.stderr == b""
