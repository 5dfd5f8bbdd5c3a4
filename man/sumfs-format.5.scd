SUMFS-FORMAT(5)

# NAME

sumfs-format - what sumfs stores in a backing directory

# DESCRIPTION

This page defines version 1 of the format, in enough detail to check and
decrypt a volume without *sumfs*(1).

A volume is an ordinary directory tree. On a plain volume each file holds its
own content; on an encrypted one it holds *CIPHER PAGES*. Beside them are:

*user.sumfs.record*
	An attribute of each regular file: its *RECORD*.

*user.sha1*, *user.md5*, *user.sha256*, *user.xxh3*
	On a plain volume, the record's whole-file digests in lowercase hex, for
	other programs. They are removed before the file is changed. sumfs never
	trusts them.

_.sumfs/ID.table_
	A *TABLE FILE*. ID is the table's id in 32 lowercase hex digits.

_.sumfs/lock_
	The *LOCK*.

_.sumfs/.gitignore_
	Keeps the folder out of git, except for the key files and the mark below.

_.sumfs/key_, _.sumfs/key.copy_
	Two copies of the *KEY FILE*. _.sumfs/key.new_ is a draft left by an
	interruption, and is never read.

_.sumfs/encrypted_, and *user.sumfs.encrypted* on the root directory
	Marks whose content means nothing. A volume that has either of them, or a
	key file, is encrypted.

_.sumfs_ has mode 0700 and its files 0600. What root makes there belongs to the
owner of the root directory, but a table to the owner of its file.

# CONVENTIONS

Numbers are little-endian, and unsigned unless noted. Offsets and lengths are
in bytes. XXH3 is the 64-bit hash with seed 0, taken as a number. GCM is
AES-256-GCM with a random 12-byte nonce and a 16-byte tag. Unused bytes are
written as zeros.

A _digest set_ is a byte of flags, followed by the digest for each flag that is
set, in this order. Each digest has the byte order in which it is printed.

[[ *Flag*
:[ *Digest*
:] *Length*
|  1
:  SHA-1
:  20
|  2
:  MD5
:  16
|  4
:  SHA-256
:  32
|  8
:  XXH3
:  8

# SEALS

Records, table pages and key files consist of a head and a body, and end in a
seal. There are two forms:

```
without a key:  head | body | checksum 8
with a key:     head | encrypted body | nonce 12 | tag 16 | checksum 8
```

The checksum is the XXH3 of all the bytes before it. It tells damage from a
wrong key or an unknown version, so check it first. The body is encrypted with
GCM, with the head as the associated data.

# BLOCKS AND THE SUM

Content is divided into blocks of 2 to the power of _shift_ bytes, numbered
from 0. The last block is not padded. On an encrypted volume, blocks and all
digests are those of the plaintext.

A block's _check_ is 0 if all its bytes are zero. Otherwise it is the block's
XXH3, or 1 if that is 0.

A block's _term_ is 0 if its check is 0. Otherwise it is the XXH3 of 16 bytes:
the block's number in 8, then its check in 8.

A file's _sum_ is the sum of its terms, modulo 2 to the power of 64. It binds
the table to the record, and lets a lost table be rebuilt from the content.

A block's _entry_ holds its check and any of its SHA-1, MD5 and SHA-256. An
entry whose check is 0 holds no digests.

# RECORD

The attribute's value is sealed, on an encrypted volume with the file's
bookkeeping key. It has at most 4,000 bytes. The head is:

[[ *Length*
:[ *Field*
|  1
:  Version: 1. A record with a good checksum and another version is refused.
|  1
:  Kind: 0 for plain, 1 for encrypted.
|  16
:  File id. Only if encrypted.

The body is:

[[ *Length*
:[ *Field*
|  1
:  Flags: 1 open, 2 partial, 4 external.
|  1
:  Shift, from 12 to 20.
|  8
:  Size of the content.
|  8
:  Seconds of mtime, signed.
|  4
:  Nanoseconds of mtime.
|  8
:  Sum.
|  1
:  Number of mark slots, at most 64.
|  16 each
:  Mark slots: start 8, end 8.
|  1 or more
:  Digest set of the whole file.

If the external flag is set, the 16-byte id of a table file follows. Otherwise
the table is inline: a byte with the number of entries, at most 50 and at most
the number of blocks, then for each block from 0 on its check in 8 bytes and a
digest set. Inline entries take at most 1,920 bytes in all. Later blocks have a
check of 0. Nothing follows.

A record that breaks any rule on this page is damaged, and counts as absent.

## Clean records

A record without the open flag is clean. The file should have this size, this
sum, these digests and the table's checks.

The file's mtime matches if it equals the recorded one, or equals that cut to a
multiple of 100 ns, 1 microsecond or 1 s. Content that differs from the record
is _corrupt_ if mtime matches, and _changed_ if not. On an encrypted volume it
is always corrupt.

## Open records and marks

A record is made open, durably, before its file's content, size or mtime
changes, and clean again once data and table are durable. A crash can leave it
open.

A mark is a range of bytes that may have been written. Its end is exclusive.
Start and end are multiples of the block size, except that an end with all 64
bits set is _endless_: the mark covers everything from its start on. A slot
whose start equals its end is unused. Only an open record has marks. In an open
record:

- mtime is not compared.
- Blocks within marks are unknown, whatever their entries say.
- The sum covers only the blocks outside the marks.
- The size is compared, unless a mark is endless. Then the file's own size
  counts, and must reach that mark's start.

An overwrite marks each aligned 64 MiB that it touches. A record has one slot,
and one more for every two whole such stretches, rounded up, so that marking
needs no more space.

## Partial records

With the partial flag, a check of 0 means an unknown block as well as a block
of zeros. Such a record is left when only some blocks of a file have been
hashed, as after a crash. A file with unknown blocks is _unverified_. A record
that is partial or has marks holds no whole-file digest.

## Worked sizes

A plain file of 100,000 bytes has two blocks of 64 KiB. With SHA-1 of the whole
file and of each block, its record has 2 (head) + 31 (flags to the number of
slots) + 16 (a slot) + 21 (whole file) + 1 + 2 x 29 (entries) + 8 (seal) = 137
bytes. Encrypted, the file id, nonce and tag make that 181.

A plain file of 1 GiB has nine slots and an external table, so its record has
2 + 31 + 144 + 21 + 16 + 8 = 222 bytes.

# TABLE FILE

A table file is a sparse array of 4,096-byte pages. Each is sealed alone, on an
encrypted volume with the file's bookkeeping key. A page's head is the table's
id in 16 bytes, then its own position in the array in 8. Its body fills the
rest: 4,064 bytes, or 4,036 if encrypted, of which the first 4,000 are used.

The body of page 0 is the header:

[[ *Offset*
:[ *Length*
:[ *Field*
|  0
:  1
:  Version: 1.
|  1
:  1
:  1 while entries are being changed; the sum then means nothing.
|  4
:  4
:  User id of the file that owns the table.
|  8
:  8
:  Inode number of that file.
|  16
:  8
:  Sum.

The entry of block N is in page 1 + N / 50, at offset 80 x (N mod 50) of the
body:

[[ *Offset*
:[ *Length*
:[ *Field*
|  0
:  8
:  Check.
|  8
:  1
:  Flags of the digests that are present, as in a digest set.
|  9
:  3
:  Generation. It orders writes within one mount; readers ignore it.
|  12
:  20
:  SHA-1.
|  32
:  16
:  MD5.
|  48
:  32
:  SHA-256.

A page that is all zeros, or lies past the end of the table file, stands for 50
checks of 0. Only the sum can tell such a page from a lost one, so check the
table against the sum before trusting it.

A table serves a record if its header is not marked as changing and has the
record's sum. If the header has the file's inode number and user id, it serves
an open record whatever those two fields say.
A file with another inode number, such as a copy or a restored backup,
only borrows the table: its user id must match too, and it takes a copy under a
new id before any change.

A table that is missing, damaged or does not serve is rebuilt from the content,
and the result is right if it gives the record's sum. A table that no record
names is an orphan, and may be deleted.

A file of 1 GiB in 64 KiB blocks has 16,384 entries. Its table has 1 + 328
pages, or 1,347,584 bytes: 0.13% of the file.

# LOCK

A writer holds an exclusive *flock*(2) on _.sumfs/lock_, and a reader a shared
one. A mount also writes a NUL-terminated note at the start of the file: *mount*
_PID_ _PATH_, where _PATH_ is the volume's, and *free* once it has stored
everything. The note only explains who holds the lock.

# KEY FILE

A key file has 108 bytes, sealed with the wrapping key. Its head is the first 40.

[[ *Offset*
:[ *Length*
:[ *Field*
|  0
:  8
:  The ASCII letters *sumfskey*.
|  8
:  4
:  Version: 1.
|  12
:  4
:  Argon2 passes, from 1 to 16. sumfs writes 3.
|  16
:  4
:  Argon2 memory in KiB, from 8 a lane to 1,048,576. sumfs writes 65,536.
|  20
:  4
:  Argon2 lanes, from 1 to 16. sumfs writes 4.
|  24
:  16
:  Random salt.
|  40
:  32
:  The body: the random master key.
|  72
:  36
:  Nonce, tag and checksum.

The two copies are identical, except after an interrupted change of passphrase,
which replaces _key_ and then _key.copy_. Both hold the same master key; a
volume whose copies open to different ones is refused.

# KEY DERIVATION

The wrapping key is the 32-byte output of Argon2id, version 0x13 (RFC 9106), of
the passphrase's bytes, with the key file's salt and parameters, and with no
secret or associated data. The passphrase has no line end and is not normalised.

Each file has a random 16-byte id. Its keys are the 64-byte output of
HKDF-Expand with SHA-256 (RFC 5869), with no extract step. The master key is the
pseudorandom key, and the info is the 17 ASCII bytes "sumfs 1 file keys"
followed by the id. The first 32 bytes are the _content key_, the last 32 the
_bookkeeping key_.

# CIPHER PAGES

An encrypted file is an array of 4,096-byte pages. Page N holds the 4,048 bytes
of content from offset 4,048 x N on. The last page is whole too, its plaintext
padded with zeros.

[[ *Offset*
:[ *Length*
:[ *Field*
|  0
:  16
:  File id.
|  16
:  12
:  Nonce, new at every write.
|  28
:  2
:  Version: 1.
|  30
:  2
:  Used: how many of the 4,048 bytes lay within the file when it was written.
|  32
:  4,048
:  Ciphertext.
|  4,080
:  16
:  Tag.

The cipher is GCM under the content key. The associated data has 28 bytes: the
file id, the 4 bytes of version and used, and N in 8 bytes.

A page that is all zeros is a hole, and reads as 4,048 zeros. Only the checks
tell a hole from a page that was wiped, or a page from an older version of
itself.

The size is the record's. Where there is no record, or it has an endless mark,
the size is 4,048 for each page but the last, plus the last page's used field,
or 4,048 if a crash left a hole there. The used field of other pages is ignored.
Without a record the file id is the one that the pages carry; where they
disagree, the first three vote. An empty file has no pages.

A file of 1 byte takes 4,096 bytes. One of 100,000 bytes takes 25 pages, or
102,400 bytes, and its last page has 2,848 used. One of 1 GiB takes 265,253
pages: 1.2% more than its size.

# SEE ALSO

*sumfs*(1), *xattr*(7)
