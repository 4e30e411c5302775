# SPDX-License-Identifier: MIT
"""Builds the wheel: the library and the command with Autotools, then the extension against them.

VRAMP_BUILD names a build folder of this tree to take the two from, instead of building them.
"""

import importlib.util
import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from setuptools import Extension, setup
from setuptools.command.build_ext import build_ext
from setuptools.command.build_py import build_py

ROOT = Path(__file__).resolve().parent
SOURCES = ("configure.ac", "Makefile.am", "drv", "lib", "tools", "tests", "doc", "udev")


def run(*command: str | Path, folder: Path) -> None:
    try:
        subprocess.run(command, cwd=folder, check=True)
    except (OSError, subprocess.CalledProcessError) as error:
        raise SystemExit(
            f"{error}\nvramp needs Autotools, a C compiler and the libraries that configure names. "
            "On Debian or Ubuntu, './dev build' in a checkout installs them."
        ) from error


def cuda_flags() -> list[str]:
    spec = importlib.util.find_spec("nvidia")
    for folder in (spec and spec.submodule_search_locations) or ():
        for header in Path(folder).glob("cu*/include/cudaTypedefs.h"):
            return [f"--with-cuda={header.parent}"]
    return []


def make(scratch: Path) -> Path:
    """Builds in a copy, which leaves a checkout's own build as it is."""
    for name in SOURCES:
        if (ROOT / name).is_dir():
            shutil.copytree(ROOT / name, scratch / name)
        elif (ROOT / name).exists():
            shutil.copy(ROOT / name, scratch)
    run("autoreconf", "--install", folder=scratch)
    run("./configure", "--quiet", "--disable-dependency-tracking", *cuda_flags(), folder=scratch)
    run("make", "-s", f"-j{len(os.sched_getaffinity(0))}", "tools/vramp", folder=scratch)
    return scratch


class BuildModules(build_py):
    def run(self) -> None:
        run(sys.executable, "scripts/bindings.py", folder=ROOT)
        super().run()


class BuildAll(build_ext):
    def build_extension(self, extension: Extension) -> None:
        package = Path(self.build_lib, "vramp").resolve()
        package.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory() as scratch:
            given = os.environ.get("VRAMP_BUILD")
            build = Path(given) if given else make(Path(scratch))
            (library,) = build.glob("lib/.libs/libvramp.so.?")
            for path in (library, build / "tools/.libs/vramp"):
                shutil.copy(path, package)
                run("strip", "--strip-debug", path.name, folder=package)
            extension.extra_objects = [str(package / library.name)]
            self.force = True
            super().build_extension(extension)
        for name in ("vramp", "_native.abi3.so"):
            # An RPATH, unlike a RUNPATH, comes before any other libvramp in LD_LIBRARY_PATH.
            run("patchelf", "--force-rpath", "--set-rpath", "$ORIGIN", name, folder=package)


(VERSION,) = re.findall(r"AC_INIT\(\[vramp\], \[(.*?)\]", (ROOT / "configure.ac").read_text())

setup(
    version=VERSION,
    ext_modules=[
        Extension(
            "vramp._native",
            [f"lib/python/vramp/_{name}.c" for name in ("native", "choices", "items")],
            depends=[f"lib/python/vramp/_{name}.h" for name in ("choices", "hold", "items")],
            include_dirs=["lib/include"],
            py_limited_api=True,
        )
    ],
    cmdclass={"build_py": BuildModules, "build_ext": BuildAll},
    options={"bdist_wheel": {"py_limited_api": "cp310"}, "build": {"build_base": "build-python"}},
)
