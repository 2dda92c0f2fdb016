"""cameo offers one execution provider, under ONNX Runtime's name for it. SessionOptions.device chooses a device."""

import warnings
from collections.abc import Mapping, Sequence

from ._errors import InvalidArgument, Unsupported

CPU = "CPUExecutionProvider"

ProviderOptions = Mapping[str, object]
Providers = Sequence[str | tuple[str, ProviderOptions]]

_HARMLESS_OPTIONS = {"arena_extend_strategy", "use_arena"}


def get_available_providers() -> list[str]:
    """Returns ["CPUExecutionProvider"]."""
    return [CPU]


get_all_providers = get_available_providers


def get_device() -> str:
    """Returns "CPU"."""
    return "CPU"


def check_providers(providers: Providers | None, options: Sequence[ProviderOptions | None] | None) -> None:
    """As in ONNX Runtime, a provider that is not available gets a warning, and its work goes to the CPU."""
    if isinstance(providers, str):
        raise InvalidArgument(f"'providers' must be a list, such as [{providers!r}]")
    if providers is not None and options is not None and len(providers) != len(options):
        raise InvalidArgument("'providers' and 'provider_options' must be of the same length")
    for number, provider in enumerate(providers or []):
        name, its_options = (provider, options[number] if options else {}) if isinstance(provider, str) else provider
        if name != CPU:
            message = f"cameo has no provider {name!r}, and ignores it; SessionOptions.device chooses a device"
            warnings.warn(message, stacklevel=3)
        elif unknown := set(its_options or {}) - _HARMLESS_OPTIONS:
            raise Unsupported(f"cameo lacks these options of {CPU}: {', '.join(sorted(unknown))}")
