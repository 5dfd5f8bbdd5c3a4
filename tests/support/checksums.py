"""Independent answers for the algorithms that hashlib lacks, and for S3's ETag."""

import hashlib
import struct
import subprocess

COMBINING = ("blake3", "crc32c", "crc64nvme")
FORMAT_2_ALGORITHMS = ("sha512", *COMBINING)


def crc64_entry(value):
    for _ in range(8):
        value = value >> 1 ^ (0x9A6C9329AC4BC9B5 if value & 1 else 0)
    return value


CRC64_TABLE = [crc64_entry(byte) for byte in range(256)]


def crc64nvme(data):
    """No packaged program has it, so it is computed here, at a few MB/s."""
    value = ones = 2**64 - 1
    for byte in data:
        value = CRC64_TABLE[(value ^ byte) & 255] ^ value >> 8
    return f"{value ^ ones:016x}"


BLAKE3_IV = (0x6A09E667, 0xBB67AE85, 0x3C6EF372, 0xA54FF53A,
             0x510E527F, 0x9B05688C, 0x1F83D9AB, 0x5BE0CD19)
BLAKE3_ORDER = (2, 6, 3, 10, 7, 0, 4, 13, 1, 11, 12, 5, 9, 14, 15, 8)


def blake3_compress(value, block, counter, flags):
    v = [*value, *BLAKE3_IV[:4], counter % 2**32, counter >> 32, len(block), flags]
    words = struct.unpack("<16I", block.ljust(64, b"\0"))
    for _ in range(7):
        for i, word in enumerate(words):
            a, b, c, d = (4 * row + (i // 2 + row * (i // 8)) % 4 for row in range(4))
            for x, y, z, added, bits in (a, b, d, word, (16, 8)), (c, d, b, 0, (12, 7)):
                v[x] = (v[x] + v[y] + added) % 2**32
                v[z] = ((v[z] ^ v[x]) * (2**32 + 1) >> bits[i % 2]) % 2**32
        words = [words[i] for i in BLAKE3_ORDER]
    return [v[i] ^ v[i + 8] for i in range(8)]


def blake3_subtree(data, position):
    """The chaining value, which no program prints. This makes about 100 KB/s."""
    value = BLAKE3_IV
    if len(data) > 1024:
        left = 1 << (len(data) - 1).bit_length() - 1
        children = blake3_subtree(data[:left], position) + blake3_subtree(data[left:],
                                                                          position + left)
        return struct.pack("<8I", *blake3_compress(value, children, 0, 4))
    for at in range(0, len(data), 64):
        flags = (at == 0) | (at + 64 >= len(data)) << 1
        value = blake3_compress(value, data[at:at + 64], position // 1024, flags)
    return struct.pack("<8I", *value)


def checksum(algorithm, data):
    programs = {"blake3": ["b3sum"], "crc32c": ["rhash", "--crc32c", "--simple", "-"]}
    if algorithm in programs:
        done = subprocess.run(programs[algorithm], input=data, capture_output=True, check=True,
                              timeout=60)
        return done.stdout.split()[0].decode()
    return crc64nvme(data) if algorithm == "crc64nvme" else hashlib.new(algorithm, data).hexdigest()


def etag(data, part_bytes=8 << 20):
    if len(data) < part_bytes:
        return hashlib.md5(data).hexdigest()
    md5s = [hashlib.md5(data[at:at + part_bytes]).digest()
            for at in range(0, len(data), part_bytes)]
    return f"{hashlib.md5(b''.join(md5s)).hexdigest()}-{len(md5s)}"
