"""Sound files that no encoder would write, made bit by bit."""

import struct
import zlib

REVERSED_BITS = bytes(int(f"{byte:08b}"[::-1], 2) for byte in range(256))


def checksum(page):
    """Ogg's CRC is zlib's with the bits in the other order, and with no inversion at either end."""
    crc = zlib.crc32(page.translate(REVERSED_BITS), 0xFFFFFFFF) ^ 0xFFFFFFFF
    return crc.to_bytes(4).translate(REVERSED_BITS)


def ogg(*packets, frames=0):
    """Each packet starts a page, and a long one goes on over more."""
    pages = []
    for index, packet in enumerate(packets):
        for start in range(0, len(packet) + 1, 255 * 255):
            body = packet[start : start + 255 * 255]
            sizes = bytes([255] * (len(body) // 255) + [len(body) % 255])[:255]
            is_last = index == len(packets) - 1 and sizes[-1] < 255
            flags = (start > 0) + 2 * (not pages) + 4 * is_last
            head = struct.pack("<4sBBqII", b"OggS", 0, flags, frames * is_last, 1, len(pages))
            tail = bytes([len(sizes)]) + sizes + body
            pages.append(head + checksum(head + bytes(4) + tail) + tail)
    return b"".join(pages)


def packed(*fields):
    """Each field is a number and its count of bits."""
    bits = "".join(f"{number:0{count}b}"[::-1] for number, count in fields)
    return int(bits[::-1], 2).to_bytes((len(bits) + 7) // 8, "little")


def vorbis(entries=2, dimensions=1, books=1, residues=1, comments=0, code_length=None):
    """128 samples of silence. The codebooks are alike, and all of their entries have codes of one length."""
    side = int(entries ** (1 / dimensions)) if dimensions else 0
    lengths = [(1, 1), ((code_length or entries.bit_length() - 1) - 1, 5), (entries, entries.bit_length())]
    values = [(1, 4), (0, 64), (0, 4), (0, 1), *[(0, side)] * (side > 0)]
    book = [(0x564342, 24), (dimensions, 16), (entries, 24), *lengths, *values]
    floor = [(1, 16), (0, 5), (0, 2), (7, 4)]
    residue = [(0, 16), (0, 72), (1, 6), (0, 8), (0, 4), (0, 4)]
    mapping_and_mode = [(0, 6), (0, 16), (0, 4), (0, 24), (0, 6), (0, 41), (1, 1)]
    tables = [(books - 1, 8), *book * books, (0, 22), (0, 6), *floor, (residues - 1, 6), *residue * residues]
    return ogg(
        b"\1vorbis" + struct.pack("<IBI12xBB", 0, 1, 16000, 0x88, 1),
        b"\3vorbis" + struct.pack("<II", 0, comments) + bytes(4 * comments) + b"\1",
        b"\5vorbis" + packed(*tables, *mapping_and_mode),
        b"\0",
        b"\0",
        frames=128,
    )


def chunk(name, body):
    return name + struct.pack("<I", len(body)) + body + bytes(len(body) % 2)


def wav(*chunks):
    return chunk(b"RIFF", b"WAVE" + b"".join(chunks))


def flac_with(flac, kind, body, count=1):
    """Adds blocks of metadata after the first."""
    return flac[:42] + (bytes([kind]) + len(body).to_bytes(3) + body) * count + flac[42:]
