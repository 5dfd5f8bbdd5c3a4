"""The part of the independent reader that decrypts names, link targets and attributes."""

import base64
import functools
import os
import struct
from pathlib import Path

import reader

CROCKFORD, RFC_4648 = b"0123456789abcdefghjkmnpqrstvwxyz", b"ABCDEFGHIJKLMNOPQRSTUVWXYZ234567"
ID_ATTRIBUTE, ATTRIBUTE_PREFIX = "user.sumfs.directory", "user.sumfs.hidden."
UNDECRYPTED = "sumfs-undecrypted."


def encode(data):
    digits = base64.b32encode(data).rstrip(b"=")
    return digits.translate(bytes.maketrans(RFC_4648, CROCKFORD)).decode()


def decode(text):
    digits = text.lower().encode().translate(bytes.maketrans(CROCKFORD, RFC_4648))
    return base64.b32decode(digits + b"=" * (-len(digits) % 8))


@functools.lru_cache
def name_key(key_file, passphrase):
    return b"".join(reader.file_keys(reader.master_key(key_file, passphrase), b"sumfs name keys\0"))


class HiddenNames:
    def __init__(self, root, passphrase):
        from cryptography.hazmat.primitives.ciphers.aead import AESSIV

        self.root = Path(root)
        self.siv = AESSIV(name_key((self.root / ".sumfs/key").read_bytes(), passphrase))

    def seal(self, purpose, id, text):
        return id + self.siv.encrypt(text + bytes(-len(text) % 16), [purpose + id])

    def open(self, purpose, envelope):
        return self.siv.decrypt(envelope[8:], [purpose + envelope[:8]])

    def envelope(self, text, directory=None):
        """Of a name in this directory, or of a link's target."""
        head, dot, _ = text.partition(".")
        if not dot:
            return decode(text)
        if directory:
            return (directory / f"{head}.name").read_bytes()
        tag = decode(head)[8:].hex()
        return (self.root / ".sumfs" / tag[:2] / f"{tag}.name").read_bytes()

    def entries(self, directory):
        return [path for path in directory.iterdir()
                if path != self.root / ".sumfs" and path.suffix != ".name"]

    def directory_id(self, directory):
        if ID_ATTRIBUTE in os.listxattr(directory):
            return reader.unseal(os.getxattr(directory, ID_ATTRIBUTE), 0, None)
        return decode(self.entries(directory)[0].stem)[:8]

    def stored(self, path):
        """The backing path of a plain one, whose directories must exist."""
        at = self.root
        for name in Path(path).parts:
            envelope = self.seal(b"n", self.directory_id(at), os.fsencode(name))
            text = encode(envelope)
            at /= text if len(text) <= 220 else encode(envelope[:24]) + ".long"
        return at

    def name(self, stored):
        envelope = self.envelope(stored.name, stored.parent)
        reader.require(envelope[:8] == self.directory_id(stored.parent), "id of the directory")
        return os.fsdecode(self.open(b"n", envelope).rstrip(b"\0"))

    def link(self, stored):
        return os.fsdecode(self.open(b"l", self.envelope(os.readlink(stored))).rstrip(b"\0"))

    def attributes(self, stored):
        found = {}
        for stored_name in os.listxattr(stored):
            if stored_name.startswith(ATTRIBUTE_PREFIX):
                text = self.open(b"v", os.getxattr(stored, stored_name))
                name_length, length = struct.unpack_from("<BH", text)
                name, value = struct.unpack_from(f"{name_length}s{length}s", text, 3)
                tag = self.seal(b"a", bytes(8), name)[8:24]
                reader.require(stored_name == ATTRIBUTE_PREFIX + encode(tag), "attribute's name")
                found[os.fsdecode(name)] = value
        return found

    def tree(self, directory=None, prefix=""):
        """Maps each plain path to its backing path."""
        found = {}
        for stored in self.entries(directory or self.root):
            found[path := prefix + self.name(stored)] = stored
            if not stored.is_symlink() and stored.is_dir():
                found |= self.tree(stored, path + "/")
        return found
