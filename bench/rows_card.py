"""Rows that the C programs beside this file measure. They take their own medians."""

import functools
import re
from collections.abc import Iterator
from pathlib import Path

from report import Row
from rig import Rig
from timing import Failure, run

PINNED_COPY = "pinned copy"
ISAL = "ISA-L on one core"


@functools.cache
def output(program: Path) -> str:
    return run(program)


def rate(rig: Rig, program: str, label: str) -> float:
    """The GB/s on the line of the program's output that starts with the label."""
    text = output(rig.build / "bench" / program)
    found = re.search(rf"^{label}.*\s([0-9.]+) GB/s$", text, re.MULTILINE)
    if not found:
        raise Failure(f"bench/{program} printed no rate for '{label}'")
    return float(found[1])


def pinned_copy(rig: Rig) -> float:
    return rate(rig, "batcher", f"{PINNED_COPY}:")


def kernels(rig: Rig) -> Iterator[Row]:
    for name, label, target in [("SHA-1", "sha1,", 1700), ("MD5", "md5,", 1700),
                                ("BLAKE3", "blake3,", 1000), ("CRC-32C", "crc32c,", 1000),
                                ("CRC-64/NVME", "crc64nvme,", 1000)]:
        yield Row(f"{name} kernel, 64 KiB blocks on the card", "GB/s",
                  rate(rig, "kernels", label), target)
    for name, code in ("encoder", "128+7"), ("decoder", "7 lost of 128"):
        yield Row(f"Parity {name}, data on the card, {code}", "GB/s",
                  rate(rig, "erasure", f"{name}, large.* GPU"), 800, absolute=True,
                  peer=ISAL, peer_figure=rate(rig, "erasure", f"{name}, large.* {ISAL}"))


def batcher(rig: Rig) -> Iterator[Row]:
    yield Row("Batcher from pinned memory, SHA-1 and MD5", "GB/s", rate(rig, "batcher", "batcher:"),
              0.9, peer=PINNED_COPY, peer_figure=pinned_copy(rig))


def sort(rig: Rig) -> Iterator[Row]:
    yield Row("Sorting 2²⁷ checksums, with copies and checks", "GB/s", rate(rig, "sort", "GPU:"), 5,
              peer="all cores", peer_figure=rate(rig, "sort", "all cores:"))
