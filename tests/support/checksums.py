"""Independent answers for the algorithms that hashlib lacks, and for S3's ETag."""

import hashlib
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
    md5s = [hashlib.md5(data[at:at + part_bytes]).digest() for at in range(0, len(data), part_bytes)]
    return f"{hashlib.md5(b''.join(md5s)).hexdigest()}-{len(md5s)}"
