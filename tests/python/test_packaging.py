"""The quick checks of what pip and `make wheel` need. slow_install.py has the rest."""

import os
import re
import subprocess
import sysconfig

from python_tools import ROOT


def test_pip_s_build_names_the_packages_that_are_missing(tmp_path):
    query = tmp_path / "dpkg-query"
    query.write_text(
        '#!/bin/sh\ncase "$*" in *libtbb-dev|*libzip-dev) echo not-installed;; *) printf "installed ";; esac'
    )
    query.chmod(0o755)
    command = ["cmake", f"-DPython_INCLUDE_DIR={sysconfig.get_path('include')}", "-P", "cmake/pip.cmake"]
    environment = os.environ | {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    errors = subprocess.run(command, cwd=ROOT, env=environment, capture_output=True, text=True).stderr
    assert re.findall(r"\S+-dev", errors) == ["libtbb-dev", "libzip-dev"]


def test_a_warning_cannot_fail_pip_s_build():
    assert "WARNING_AS_ERROR" not in (ROOT / "cmake/pip.cmake").read_text() + (ROOT / "pyproject.toml").read_text()


def test_the_wheel_gets_every_library_that_is_loaded_on_first_use():
    sources = "".join(path.read_text() for kind in ["h", "cc"] for path in (ROOT / "tasks").rglob(f"*.{kind}"))
    pattern = r'"(lib\w+\.so\.\d+)"'
    assert {*re.findall(pattern, sources)} == {
        *re.findall(pattern, (ROOT / "clients/python/make_wheel.py").read_text())
    }
