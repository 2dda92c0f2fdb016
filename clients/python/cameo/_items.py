"""Turns one item or several, as callers give them, into the rows of a task's input."""

import io
import os
from collections.abc import Iterable, Mapping
from typing import Any

from ._errors import InvalidArgument, NoSuchFile

# This is a path, the contents of a file, an open binary file, or an image of Pillow's.
File = Any


def is_one(items: object) -> bool:
    # Iterating over a dict or a table would give its keys, so it counts as one item, and is refused as that.
    is_table = isinstance(items, Mapping) or getattr(items, "ndim", 1) != 1
    is_file = isinstance(items, bytes | bytearray | memoryview) or hasattr(items, "readline")
    return is_table or is_file or isinstance(items, str) or not isinstance(items, Iterable)


def listed(items: Any) -> list[Any]:
    return [items] if is_one(items) else list(items)


def text_of(item: object) -> str:
    if not isinstance(item, str):
        raise InvalidArgument(f"a text must be str, not {type(item).__name__}")
    return item


def contents_of(file: File) -> bytes:
    if isinstance(file, bytes | bytearray | memoryview):
        return bytes(file)
    if hasattr(file, "readline") and isinstance(file.read(0), bytes):
        return bytes(file.read())
    if hasattr(file, "getexif"):
        encoded = io.BytesIO()
        file.convert("RGB").save(encoded, "PNG", compress_level=0, exif=file.getexif())
        return encoded.getvalue()
    if not isinstance(file, str | os.PathLike):
        raise InvalidArgument(f"give a path or the bytes of a file, not {type(file).__name__}")
    try:
        with open(file, "rb") as stream:
            return stream.read()
    except FileNotFoundError as error:
        raise NoSuchFile(*error.args, error.filename) from None
