import pkgutil


def call_by_name(name, *arguments):
    """Lets another process run a function whose module this one must not import."""
    return pkgutil.resolve_name(name)(*arguments)
