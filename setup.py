"""Compile the kernels. STRUCTPERF_SANITIZE=1 adds bounds checks, ASan and UBSan."""

import os
from pathlib import Path

from Cython.Build import cythonize
from setuptools import Extension, setup

SANITIZE = os.environ.get("STRUCTPERF_SANITIZE") == "1"

if SANITIZE:
    link_flags = ["-fsanitize=address,undefined", "-fno-sanitize-recover=undefined"]
    compile_flags = [*link_flags, "-std=c++17", "-O1", "-g", "-D_GLIBCXX_ASSERTIONS"]
else:
    link_flags = []
    compile_flags = ["/std:c++17"] if os.name == "nt" else ["-std=c++17", "-O3", "-g0"]

extensions = [
    Extension(
        ".".join(source.with_suffix("").parts),
        [source.as_posix()],
        language="c++",
        extra_compile_args=compile_flags,
        extra_link_args=link_flags,
    )
    for source in sorted(Path("structperf").rglob("*.pyx"))
]

setup(
    ext_modules=cythonize(
        extensions,
        build_dir="build/sanitized" if SANITIZE else "build/cython",
        compiler_directives={
            "language_level": 3,
            "boundscheck": SANITIZE,
            "initializedcheck": SANITIZE,
            "wraparound": False,
            "cdivision": True,
        },
    ),
    options={"build_ext": {"parallel": os.cpu_count()}},
)
