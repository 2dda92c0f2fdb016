"""Builds HTTP/2 frames and protobuf fields, so that tests can act as clients that no library would imitate."""

import struct


def frame(kind, flags, stream, payload=b""):
    return len(payload).to_bytes(3, "big") + struct.pack(">BBI", kind, flags, stream) + payload


def open_calls(method, count):
    """The bytes of an HTTP/2 connection that opens calls and sends no message on them."""
    headers = {":method": "POST", ":scheme": "http", ":path": method, ":authority": "test"}
    headers |= {"content-type": "application/grpc", "te": "trailers"}
    block = b"".join(bytes([0, len(k)]) + k.encode() + bytes([len(v)]) + v.encode() for k, v in headers.items())
    preface = b"PRI * HTTP/2.0\r\n\r\nSM\r\n\r\n" + frame(4, 0, 0) + frame(4, 1, 0)
    return preface + b"".join(frame(1, 4, 2 * i + 1, block) for i in range(count))


def field(number, payload):
    length, size = bytearray(), len(payload)
    while size > 127:
        length.append(size & 127 | 128)
        size >>= 7
    return bytes([number << 3 | 2, *length, size]) + payload
