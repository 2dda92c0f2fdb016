"""Turns ONNX Runtime's execution providers into cameo's devices."""

import warnings
from collections.abc import Mapping, Sequence

from ._errors import Unsupported
from ._installation import has_plugin

CPU = "CPUExecutionProvider"

ProviderOptions = Mapping[str, object]
Providers = Sequence[str | tuple[str, ProviderOptions]]

_PLUGINS = {"CUDAExecutionProvider": "cuda"}
_HARMLESS_CPU_OPTIONS = {"arena_extend_strategy", "use_arena"}


def get_available_providers() -> list[str]:
    """Returns ["CPUExecutionProvider"], because a library that saw CUDA here would pass values in the GPU's memory."""
    return [CPU]


get_all_providers = get_available_providers


def get_device() -> str:
    """Returns "CPU"."""
    return "CPU"


def choose_provider(providers: Providers | None, options: Sequence[ProviderOptions | None] | None) -> tuple[str, str]:
    """Returns the first provider that is installed, and its device. An absent one gets a warning."""
    listed_options = dict(enumerate(options or []))
    installed = []
    for number, provider in enumerate([providers] if isinstance(providers, str) else providers or []):
        name, its_options = (provider, listed_options.get(number) or {}) if isinstance(provider, str) else provider
        if name == CPU:
            if unknown := set(its_options or {}) - _HARMLESS_CPU_OPTIONS:
                raise Unsupported(f"cameo lacks these options of {CPU}: {', '.join(sorted(unknown))}")
            installed.append((CPU, "cpu"))
        elif name in _PLUGINS and has_plugin(_PLUGINS[name]):
            installed.append((name, f"{_PLUGINS[name]}:{its_options.get('device_id', 0)}"))
        else:
            warnings.warn(f"this installation of cameo has no provider {name!r}, and ignores it", stacklevel=3)
    return installed[0] if installed else (CPU, "cpu")
