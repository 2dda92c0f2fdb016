"""Builds a wheel that needs nothing from the system but glibc, libstdc++ and zlib. `make wheel` runs this, on Debian.

auditwheel copies in the libraries that are linked, under names that cannot clash with others in a process. This adds
those that cameo loads on first use, which auditwheel cannot see, and the licences of them all.
"""

import re
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import metadata
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]

# tasks/support/shared_library.h looks for each of these under the prefix first.
LOADED_ON_FIRST_USE = ["libcurl.so.4", "libsndfile.so.1", "libsoxr.so.0"]
PREFIX = "cameo-"

# The headers of these packages are compiled in, so no library shows them.
COMPILED_IN = ["libboost1.81-dev", "libcli11-dev", "rapidjson-dev"]


def run(*command: str | Path) -> None:
    subprocess.run(command, check=True)


def only(paths: Iterator[Path]) -> Path:
    (path,) = paths
    return path


@contextmanager
def editing(wheel: Path) -> Iterator[Path]:
    with tempfile.TemporaryDirectory() as scratch:
        run(sys.executable, "-m", "wheel", "unpack", wheel, "--dest", scratch)
        contents = only(Path(scratch).iterdir())
        yield contents
        wheel.unlink()
        run(sys.executable, "-m", "wheel", "pack", contents, "--dest-dir", wheel.parent)


def add_libraries(folder: Path) -> None:
    folder.mkdir(parents=True, exist_ok=True)
    for name in LOADED_ON_FIRST_USE:
        copy = folder / (PREFIX + name)
        shutil.copyfile(subprocess.check_output(["c++", f"-print-file-name={name}"], text=True).strip(), copy)
        run("patchelf", "--set-soname", copy.name, copy)


def package_of(library: str) -> str:
    return subprocess.check_output(["dpkg-query", "--search", f"*/{library}"], text=True).partition(":")[0]


def add_licences(contents: Path) -> None:
    # auditwheel has put a hash into each name.
    linked = [re.sub(r"-[0-9a-f]{8}\.", ".", copy.name) for copy in contents.glob("*.libs/*")]
    packages = {*COMPILED_IN, *map(package_of, linked + LOADED_ON_FIRST_USE)}

    folder = only(contents.glob("*.dist-info")) / "licenses"
    (folder / "common-licenses").mkdir(parents=True)
    for package in packages:
        notice = Path("/usr/share/doc", package, "copyright").read_bytes()
        (folder / package).write_bytes(notice)
        for name in re.findall(r"common-licenses/([\w.-]*\w)", notice.decode(errors="replace")):
            shutil.copyfile(Path("/usr/share/common-licenses", name), folder / "common-licenses" / name)

    nanobind = metadata.distribution("nanobind")
    (folder / "nanobind").write_text(nanobind.read_text("licenses/LICENSE") or sys.exit("nanobind has no licence"))
    robin_map = nanobind.locate_file("nanobind/ext/robin_map/include/tsl/robin_map.h").read_text()
    (folder / "robin-map").write_text(robin_map.partition("*/")[0] + "*/\n")

    columns = "--showformat=${Package}: ${source:Package} ${source:Version}\n"
    sources = subprocess.check_output(["dpkg-query", "--show", columns, *sorted(packages)], text=True)
    (folder / "README").write_text(
        "This wheel holds libraries from Debian, which are unchanged but for their names and search paths. Each line\n"
        "gives a package, whose notice is beside this file, and then the name and version of its source in Debian.\n\n"
        + sources
    )


def main(destination: Path) -> None:
    with tempfile.TemporaryDirectory() as scratch:
        built, repaired = Path(scratch, "built"), Path(scratch, "repaired")
        # NVIDIA's libraries are a gigabyte, and under a licence of their own.
        without_cuda = "--config-settings=cmake.define.CAMEO_CUDA=OFF"
        # With the same flags as `make`, the two share the compiler's cache.
        like_make = "--config-settings=cmake.define.CMAKE_COMPILE_WARNING_AS_ERROR=ON"
        options = ["--no-deps", "--no-build-isolation", "--no-cache-dir", "--verbose", without_cuda, like_make]
        run(sys.executable, "-m", "pip", "wheel", *options, "--wheel-dir", built, ROOT)
        with editing(only(built.iterdir())) as contents:
            add_libraries(contents / "cameo/lib/cameo")
        run(sys.executable, "-m", "auditwheel", "repair", "--wheel-dir", repaired, only(built.iterdir()))
        with editing(only(repaired.iterdir())) as contents:
            add_licences(contents)
        destination.mkdir(parents=True, exist_ok=True)
        wheel = Path(shutil.copy(only(repaired.iterdir()), destination))
    print(f"{wheel} has {wheel.stat().st_size / 1e6:.1f} MB")


if __name__ == "__main__":
    main(Path(sys.argv[1]))
