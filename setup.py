"""The Cython extensions. All else about the package is in pyproject.toml."""

import sys
import sysconfig
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

KERNELS = Path("src/dynpce/_kernels")
MSVC = sys.platform == "win32"
X86_64 = sysconfig.get_platform().endswith(("x86_64", "amd64"))
# One wheel serves every Python from 3.11; free-threaded builds have no stable ABI.
STABLE_ABI = not sysconfig.get_config_var("Py_GIL_DISABLED")

# The last two flags let loops with sqrt and comparisons vectorise. Neither changes a value.
PORTABLE = ["/O2"] if MSVC else ["-O3", "-g0", "-fno-wrapv", "-fno-math-errno", "-fno-trapping-math"]
AVX2 = ["/arch:AVX2"] if MSVC else ["-mavx2", "-mfma"]
DIRECTIVES = {
    "language_level": 3,
    "boundscheck": False,
    "wraparound": False,
    "initializedcheck": False,
    "cdivision": True,
    "auto_pickle": False,
}


def extensions(package, sources, flags):
    modules = [
        Extension(
            f"{package}.{source.stem}",
            [source.as_posix()],
            extra_compile_args=flags,
            define_macros=[("Py_LIMITED_API", "0x030B0000")] if STABLE_ABI else [],
            py_limited_api=STABLE_ABI,
        )
        for source in sources
    ]
    return cythonize(modules, build_dir=f"build/{package}", include_path=["src"], compiler_directives=DIRECTIVES)


sources = sorted(KERNELS.glob("*.pyx"))
modules = extensions("dynpce._kernels", sources, PORTABLE)
if X86_64:
    modules += extensions("dynpce._kernels.avx2", [s for s in sources if s.stem != "cpu"], PORTABLE + AVX2)

options = {"build_ext": {"parallel": 4}}
if STABLE_ABI:
    options["bdist_wheel"] = {"py_limited_api": "cp311"}
setup(ext_modules=modules, options=options)
