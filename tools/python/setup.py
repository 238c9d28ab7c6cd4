# SPDX-License-Identifier: MIT
"""For pip, which needs the whole checkout: the package has a copy of librdg in it."""

from pathlib import Path

from setuptools import Extension, setup

TOP = Path(__file__).resolve().parents[2]

setup(
    version=(TOP / "VERSION").read_text().strip(),
    ext_modules=[Extension("rdg._librdg",
                           ["callbacks.c", *sorted(map(str, TOP.glob("tools/lib/**/*.c")))],
                           include_dirs=[str(TOP / "include/uapi"), str(TOP / "tools/lib")],
                           define_macros=[("_GNU_SOURCE", "")],
                           extra_link_args=["-Wl,-Bsymbolic"])],
)
