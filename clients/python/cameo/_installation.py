"""Finds the files that the engine needs. The package's folder is laid out like any other installation of cameo."""

import os

from . import _core

_FOLDER = os.path.dirname(__file__)
COMMAND = os.path.join(_FOLDER, "bin", "cameo")
_PLUGINS = os.path.join(_FOLDER, "lib", "cameo", "plugins")

_core.set_plugin_folder(os.fsencode(_PLUGINS))


def has_plugin(name: str) -> bool:
    return os.path.exists(os.path.join(_PLUGINS, f"{name}.so"))


def load_plugin(path: str | os.PathLike[str]) -> None:
    """Adds a plug-in's executors and operators to this process. Those in the package are found without this call."""
    _core.load_plugin(os.fsencode(path))


def certificate_authorities() -> str:
    """Returns the file that Python's own TLS trusts, or Mozilla's list on a system that has none."""
    import ssl

    import certifi

    return ssl.get_default_verify_paths().cafile or certifi.where()
