"""A reader of backing directories that knows only what sumfs-format(5) says.

It shares no code with sumfs, so the tests that use it prove the manual page. The modules for
Argon2 and AES are imported where they are used: plain volumes do not need them.
"""

import contextlib
import functools
import io
import os
import re
import struct
from dataclasses import dataclass, field
from pathlib import Path

import xxhash

from checksums import blake3_subtree, checksum

RECORD = "user.sumfs.record"
KEY_NAMES = ("key", "key.copy")
STORED_PAGE = 4096
PLAIN_PAGE = 4048
TABLE_PAYLOAD = 4032
ENDLESS = 2**64 - 1
DIGESTS = {0: ("sha1", 20), 1: ("md5", 16), 2: ("sha256", 32), 3: ("xxh3", 8),
           4: ("sha512", 64), 5: ("blake3", 32), 6: ("crc32c", 4), 7: ("crc64nvme", 8)}
COLUMNS_1 = [(0, 20), (1, 16), (2, 32)]
DIGEST_FIELD, REQUIRED, INTENTS, TABLE_ID, ENTRIES, REGIONS = 0x40, 0x80, 0x81, 0x82, 0x83, 0x84
PARITY_LINK = 0x01
COMPACT = 4


class Damaged(Exception):
    """Something stored breaks a rule of the format."""


def require(condition, what):
    if not condition:
        raise Damaged(what)


def hexdigest(alg, data, position=None):
    """Of a whole file, or of the block at a position."""
    if alg == "blake3" and position is not None:
        return blake3_subtree(data, position).hex()
    return xxhash.xxh3_64_hexdigest(data) if alg == "xxh3" else checksum(alg, data)


def block_check(block):
    return 0 if block.count(0) == len(block) else xxhash.xxh3_64_intdigest(block) or 1


def term(number, check):
    return xxhash.xxh3_64_intdigest(struct.pack("<QQ", number, check)) if check else 0


def gcm(key):
    from cryptography.hazmat.primitives.ciphers.aead import AESGCM

    return AESGCM(key)


def decrypt(key, nonce, ciphertext_and_tag, associated):
    from cryptography.exceptions import InvalidTag

    try:
        return gcm(key).decrypt(nonce, ciphertext_and_tag, associated)
    except InvalidTag:
        raise Damaged("tag") from None


def with_checksum(data):
    return data + struct.pack("<Q", xxhash.xxh3_64_intdigest(data))


def expand(key, length, info):
    from cryptography.hazmat.primitives.hashes import SHA256
    from cryptography.hazmat.primitives.kdf.hkdf import HKDFExpand

    return HKDFExpand(SHA256(), length, info).derive(key)


def salted(key, salt):
    return key and salt and expand(key, 32, b"sumfs 2 seal" + salt) or key


def unseal(sealed, head_length, key, salt=b""):
    """Returns the body."""
    require(with_checksum(sealed[:-8]) == sealed, "checksum")
    if key is None:
        return sealed[head_length:-8]
    body, nonce, tag = sealed[head_length:-36], sealed[-36:-24], sealed[-24:-8]
    return decrypt(salted(key, salt), nonce, body + tag, sealed[:head_length])


def seal(head, body, key, salt=b""):
    if key is None:
        return with_checksum(head + body)
    nonce = os.urandom(12)
    sealed = gcm(salted(key, salt)).encrypt(nonce, body, head)
    return with_checksum(head + sealed[:-16] + nonce + sealed[-16:])


def unseal_table_page(page, table_id, position, key):
    known = 10 if key else 16
    require(page[:known] == table_id[:known] and page[16:24] == struct.pack("<Q", position),
            "misplaced page")
    return unseal(page, 24, key, b"" if page[:16] == table_id else page[10:16])


def wrapping_key(head, passphrase):
    from argon2.low_level import Type, hash_secret_raw

    passes, memory_kib, lanes, salt = struct.unpack("<III16s", head[12:40])
    return hash_secret_raw(passphrase, salt, passes, memory_kib, lanes, 32, Type.ID, 0x13)


def key_slots(key_file):
    """Each slot's label, whether it is a recovery key's, and its wrapped key."""
    require(with_checksum(key_file[:-8]) == key_file and key_file[:8] == b"sumfskey", "key file")
    version, count = struct.unpack_from("<II", key_file, 8)
    if version == 1:
        return [("default", False, key_file)]
    require(version == 2 and len(key_file) == 24 + 176 * count, "key file")
    return [(label.rstrip(b"\0").decode(), bool(flags), wrapped)
            for label, flags, wrapped in struct.iter_unpack("<64sI108s", key_file[16:-8])]


def master_key(key_file, passphrase):
    digits = re.sub(rb"[^a-z0-9]", b"", passphrase.lower())
    for _, recovery, wrapped in key_slots(key_file):
        secret = digits.translate(bytes.maketrans(b"oil", b"011")) if recovery else passphrase
        with contextlib.suppress(Damaged):
            return unseal(wrapped, 40, wrapping_key(wrapped, secret))
    raise Damaged("passphrase")


@functools.lru_cache
def file_keys(master, file_id):
    """Returns the content key and the bookkeeping key."""
    keys = expand(master, 64, b"sumfs 1 file keys" + file_id)
    return keys[:32], keys[32:]


def take(stream, layout):
    data = stream.read(struct.calcsize(layout))
    require(len(data) == struct.calcsize(layout), "record cut short")
    return struct.unpack(layout, data)


def take_columns(stream):
    return [take(stream, "BB") for _ in range(take(stream, "B")[0])]


def named(digests):
    """From algorithm ids and bytes to names and hex, without the algorithms that are unknown."""
    return {DIGESTS[id][0]: value.hex() for id, value in digests.items() if id in DIGESTS}


def take_digests(stream, columns):
    (present,) = take(stream, "B")
    return named({id: take(stream, f"{length}s")[0]
                  for bit, (id, length) in enumerate(columns) if present >> bit & 1})


def take_entries(stream, columns):
    entries = {}
    while stream.tell() < len(stream.getvalue()):
        entries[len(entries)] = take(stream, "<Q")[0], take_digests(stream, columns)
    return entries


def parse_fields(data):
    stream, fields = io.BytesIO(data), {}
    while stream.tell() < len(data):
        kind, length = take(stream, "<BH")
        require(kind not in fields, "a field twice")
        (fields[kind],) = take(stream, f"{length}s")
    return fields


def field_bytes(kind, value):
    return struct.pack("<BH", kind, len(value)) + value


@dataclass
class ParityLink:
    percent: int
    id: bytes
    stamp: int
    on_hold: bool


@dataclass
class Record:
    version: int
    file_id: bytes
    open: bool
    partial: bool
    block_size: int
    size: int
    mtime_ns: int
    sum: int
    marks: list = field(default_factory=list)  # the write intents
    digests: dict = field(default_factory=dict)
    table_id: bytes = b""
    entries: dict = field(default_factory=dict)  # inline ones: number -> (check, digests)
    head_fields: dict = field(default_factory=dict)
    fields: dict = field(default_factory=dict)
    parity: ParityLink | None = None
    compact: bool = False
    no_evidence_ns: int = 0

    def is_marked(self, offset):
        return any(start <= offset < end for start, end in self.marks)

    @property
    def endless_from(self):
        return next((start for start, end in self.marks if end == ENDLESS), None)


def parse_intents(slots):
    return [(start, end) for start, end in struct.iter_unpack("<QQ", slots) if start != end]


def parse_regions(shift, *bitmap):
    require(len(bitmap) <= 512 and shift <= 51, "bitmap of intents")
    return [(n << shift, n + 1 << shift) for n in range(8 * len(bitmap))
            if bitmap[n // 8] >> n % 8 & 1]


def parse_rest_1(record, stream, external):
    record.marks = parse_intents(take(stream, f"{16 * take(stream, 'B')[0]}s")[0])
    record.digests = take_digests(stream, [*COLUMNS_1, (3, 8)])
    if external:
        (record.table_id,) = take(stream, "16s")
        require(not stream.read(), "bytes after the record")
    else:
        (count,) = take(stream, "B")
        record.entries = take_entries(stream, COLUMNS_1)
        require(len(record.entries) == count, "number of entries")


def parse_parity_link(value):
    require(len(value) == 26 and 1 <= value[0] <= 50 and value[25] <= 1, "parity link")
    return ParityLink(*struct.unpack("<B16sQ?", value))


def parse_rest_2(record, stream):
    fields = record.fields = parse_fields(stream.read())
    require(all(kind < REQUIRED for kind in record.head_fields), "unknown required field")
    require(all(kind <= REGIONS and kind != REQUIRED for kind in fields), "unknown required field")
    require((TABLE_ID in fields) != (ENTRIES in fields), "exactly one table")
    if PARITY_LINK in record.head_fields:
        record.parity = parse_parity_link(record.head_fields[PARITY_LINK])
    record.marks = parse_intents(fields.get(INTENTS, b""))
    record.marks += parse_regions(*fields[REGIONS]) if REGIONS in fields else []
    record.digests = named({kind - DIGEST_FIELD: value for kind, value in fields.items()})
    record.table_id = fields.get(TABLE_ID, b"")
    if ENTRIES in fields:
        stream = io.BytesIO(fields[ENTRIES])
        record.entries = take_entries(stream, take_columns(stream))


def parse_record(version, file_id, head_fields, body):
    stream = io.BytesIO(body)
    flags, shift, size, seconds, nanoseconds, total = take(stream, "<BBQqIQ")
    require(flags < (8 if version == 1 else 4) and 12 <= shift <= 20, "record field")
    record = Record(version, file_id, bool(flags & 1), bool(flags & 2), 1 << shift, size,
                    seconds * 10**9 + nanoseconds, total, head_fields=parse_fields(head_fields))
    if version == 1:
        parse_rest_1(record, stream, flags & 4)
    else:
        parse_rest_2(record, stream)
    require(record.open or not record.marks, "write intents in a clean record")
    require(not record.digests or not (record.marks or record.partial), "digest of unknown blocks")
    return record


def parse_compact(body):
    require(len(body) == 50, "length of a compact record")
    flags, shift, size, mtime_ns, check, slot, present, room = struct.unpack("<BB3sqQ8sB20s", body)
    size = int.from_bytes(size, "little")
    require(flags < 8 and 12 <= shift <= 20 and size <= 1 << shift, "record field")
    record = Record(2, b"", bool(flags & 1), bool(flags & 2), 1 << shift, size, mtime_ns, 0,
                    compact=True)
    first, end = struct.unpack("<II", slot)
    if not record.open:
        record.no_evidence_ns = int.from_bytes(slot, "little")
    elif first != end:
        record.marks = [(first << shift, ENDLESS if end == 2**32 - 1 else end << shift)]
    stream = io.BytesIO(bytes([present]) + room)
    record.digests = take_digests(stream, [(id, length) for id, (_, length) in DIGESTS.items()])
    require(len(record.digests) == present.bit_count() <= 1 and not any(stream.read()), "digest")
    require(not record.digests or not (record.marks or record.partial), "digest of unknown blocks")
    if check:
        record.entries = {0: (check, record.digests if flags & 4 else {})}
    record.sum = 0 if record.is_marked(0) else term(0, check)
    return record


def parse_entry(entry, columns):
    stream = io.BytesIO(entry)
    check, present = take(stream, "<QB3x")
    values = [(id, take(stream, f"{length}s")[0]) for id, length in columns]
    return check, named(dict(pair for bit, pair in enumerate(values) if present >> bit & 1))


class Reader:
    """Methods take a path relative to the volume's root, and raise Damaged."""

    def __init__(self, root, passphrase=None):
        self.root = Path(root)
        self.master = None
        if passphrase is not None:
            self.master = master_key((self.root / ".sumfs/key").read_bytes(), passphrase)

    def bookkeeping_key(self, file_id):
        return file_keys(self.master, file_id)[1] if self.master else None

    def record_parts(self, name):
        """Of a normal record: the version, file id, head's fields and decrypted body."""
        sealed = os.getxattr(self.root / name, RECORD)
        require(sealed[0] in (1, 2) and sealed[1] == bool(self.master), "version or kind")
        file_id = sealed[2:18] if self.master else b""
        salt = sealed[18:24] if self.master and sealed[0] == 2 else b""
        start = end = 2 + len(file_id) + len(salt)
        if sealed[0] == 2:
            start, end = start + 1, start + 1 + sealed[start]
        body = unseal(sealed, end, self.bookkeeping_key(file_id), salt)
        return sealed[0], file_id, sealed[start:end], body

    def record(self, name):
        """None if the file has none."""
        if RECORD not in os.listxattr(self.root / name):
            return None
        sealed = os.getxattr(self.root / name, RECORD)
        if sealed[:2] == bytes([2, COMPACT]) and not self.master:
            return parse_compact(unseal(sealed, 2, None))
        return parse_record(*self.record_parts(name))

    def table_header(self, name):
        """The version, whether it is being changed, the file checksum and the columns."""
        with open(self.table_path(name), "rb") as table:
            page = table.read(STORED_PAGE)
        record = self.record(name)
        key = self.bookkeeping_key(record.file_id)
        stream = io.BytesIO(unseal_table_page(page, record.table_id, 0, key))
        version, changing, total = take(stream, "<BB14xQ")
        require(version in (1, 2), "table version")
        return version, changing, total, COLUMNS_1 if version == 1 else take_columns(stream)

    def table_path(self, name):
        file = f"{self.record(name).table_id.hex()}.table"
        in_subfolder = self.root / ".sumfs" / file[:2] / file
        return in_subfolder if in_subfolder.exists() else self.root / ".sumfs" / file

    def entries(self, name):
        """Maps block numbers to (check, digests). Those left out have a check of 0."""
        record = self.record(name)
        if not record.table_id:
            return record.entries
        key, table = self.bookkeeping_key(record.file_id), self.table_path(name).read_bytes()
        _, changing, total, columns = self.table_header(name)
        require(record.open or (not changing and total == record.sum), "stale table")
        entry_length = 12 + sum(length for _, length in columns)
        per_page, entries = TABLE_PAYLOAD // entry_length, {}
        for position, page in enumerate(split(table, STORED_PAGE)):
            if position and not any(page):
                continue
            body = unseal_table_page(page, record.table_id, position, key)
            slots = split(body, entry_length)[:per_page] if position else []
            for slot, entry in enumerate(slots):
                entries[(position - 1) * per_page + slot] = parse_entry(entry, columns)
        return entries

    def content(self, name):
        """What the file holds, decrypted but not compared with its digests."""
        stored = (self.root / name).read_bytes()
        if not self.master or not stored:
            return stored
        require(len(stored) % STORED_PAGE == 0, "part of a page")
        pages, record = split(stored, STORED_PAGE), self.record(name)
        file_id = record.file_id if record else next(page[:16] for page in pages if any(page))
        plain = b"".join(read_page(self.master, file_id, *page) for page in enumerate(pages))
        if record and record.endless_from is None:
            return plain[: record.size]
        used = struct.unpack_from("<H", pages[-1], 30)[0] or PLAIN_PAGE
        return plain[: (len(pages) - 1) * PLAIN_PAGE + used]

    def check(self, name):
        """Compares the content with all that is stored. Gives "ok", "new" or "unverified"."""
        record, content = self.record(name), self.content(name)
        if not record:
            return "new"
        if record.endless_from is None:
            require(len(content) == record.size, "size")
        else:
            require(len(content) >= record.endless_from, "size")
        entries, total, unknown = self.entries(name), 0, False
        for number, block in enumerate(split(content, record.block_size)):
            check, digests = entries.get(number, (0, {}))
            if record.is_marked(number * record.block_size) or (record.partial and not check):
                unknown = True
                continue
            require(check == block_check(block), f"check of block {number}")
            require_digests(digests, block, f"block {number}", number * record.block_size)
            total += term(number, check)
        require(total % 2**64 == record.sum, "sum")
        require_digests(record.digests, content, "the file")
        return "unverified" if unknown else "ok"


def split(data, length):
    return [data[at:at + length] for at in range(0, len(data), length)]


def require_digests(digests, data, what, position=None):
    for alg, digest in digests.items():
        require(hexdigest(alg, data, position) == digest, f"{alg} of {what}")


def read_page(master, file_id, number, page):
    if not any(page):
        return bytes(PLAIN_PAGE)
    require(page[:10] == file_id[:10] and page[28:30] == b"\1\0", f"head of page {number}")
    return decrypt(file_keys(master, page[:16])[0], page[16:28], page[32:],
                   page[:16] + page[28:32] + struct.pack("<Q", number))
