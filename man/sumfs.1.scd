SUMFS(1)

# NAME

sumfs - a filesystem that keeps and checks the checksums of ordinary files

# SYNOPSIS

*sumfs config* _PATH_ [_KEY_*=*_VALUE_...] [*--json*]++
*sumfs scrub* _PATH_ [*--time* _DURATION_] [*--bytes* _SIZE_] [*--limit* _RATE_] [_OPTION_...]++
*sumfs scrub* _PATH_ *--import* _FILE_... [_OPTION_...]++
*sumfs health* _PATH_ [*--max-age* _DURATION_] [*--json* | *--prometheus*] [_OPTION_...]++
*sumfs repair* _PATH_... [*--dry-run*] [_OPTION_...]++
*sumfs repair* _PATH_ *--from* _COPY_ [*--missing*] [*--dry-run*] [_OPTION_...]++
*sumfs repair* _DIR_ *--from* _COPY_ *--manifest* _FILE_ [_OPTION_...]++
*sumfs* [*mount*] _BACKING_ _MOUNTPOINT_ [*-f*] [*-o* _OPT_,...]++
*sumfs unmount* _MOUNTPOINT_++
*sumfs status* _MOUNTPOINT_ [*--json*]++
*sumfs diff* _PATH_ [_OPTION_...]++
*sumfs log* _PATH_ [*--since* _DURATION_] [_OPTION_...]++
*sumfs scan* _PATH_... [*--changed*] [_OPTION_...]++
*sumfs scan* _DIR_ *--manifest* _FILE_ [_OPTION_...]++
*sumfs verify* _PATH_... [*--quick*] [*--cached*] [_OPTION_...]++
*sumfs verify* [_DIR_] *--manifest* _FILE_ [_OPTION_...]++
*sumfs manifest* _DIR_|_FILE_... [*--hash* _ALG_[*:*_ALG_...]] [*--base64*] [_OPTION_...]++
*sumfs accept* _PATH_... [_OPTION_...]++
*sumfs forget* _DIR_ [_OPTION_...]++
*sumfs dupes* _PATH_... [*--blocks*] [*--reflink* [*--dry-run*]] [_OPTION_...]++
*sumfs init --encrypt* [*--hide-names*] _DIR_ [*--passfile* _FILE_]++
*sumfs passwd* _DIR_ [*--passfile* _FILE_] [*--new-passfile* _FILE_]++
*sumfs key list* _DIR_ [*--json*]++
*sumfs key add* _DIR_ [*--label* _NAME_] [*--new-passfile* _FILE_ | *--recovery*] [*--passfile* _FILE_]++
*sumfs key remove* _DIR_ *--label* _NAME_ [*--passfile* _FILE_]++
*sumfs* [_COMMAND_] *--help*++
*sumfs --version*

# DESCRIPTION

*sumfs* mounts an ordinary directory, the _backing directory_, and keeps digests of every regular
file in it, whole and block by block. Extended attributes show them. A block that differs from what
was written is healed if the file has parity. Otherwise reading it gives EIO, and a log line with
the backing path, the offset and the command that helps; the file's other blocks stay readable. An
NVIDIA GPU, if there is one, does the bulk of the hashing and of the parity.

Most people need four commands, with or without a mount: *config* makes a volume, *scrub* checks and
heals it, *health* shows how it stands, and *repair* brings files back from a backup. See
*EXAMPLES*. *config* is under *SETTINGS*, *health* under *THE CATALOGUE*, and the other two under
*TREE COMMANDS*.

## Terms

_volume_, _root_
	A volume is a backing directory, its root, with a folder _.sumfs_ in it. On a _plain_ volume,
	one that is not encrypted, the files stay ordinary files.

_record_, _table_
	A record is the attribute that holds a file's size, mtime and digests. A table holds the digests
	of its blocks, in the record or in _.sumfs_. The mount hides both.

_block_
	64 KiB of a file, by default. Reads check each block by its XXH3, a fast checksum. Every other
	algorithm is called _strong_.

_catalogue_
	The list of the volume's files and their history, in _.sumfs_.

*new*, *changed*, *corrupt* and the like
	See *STATUSES*.

# MOUNTING

*mount*
	Mounts _BACKING_, and returns when the mount is usable. An ordinary directory needs no
	preparation, and may be its own mount point. Logs go to syslog; with *-f*, *sumfs* stays in the
	foreground and logs to standard error.

	If an earlier mount is gone but its daemon is not, *mount* waits for it, and names its process
	after 3 seconds.

	Write the word *mount* if _BACKING_ is named like a command. Without it, a directory named
	_config_, _scrub_, _health_, _diff_, _log_, _dupes_ or _key_ is still mounted, but only on an
	empty directory in no volume, and with no other options than those of *mount*.

*unmount*
	Unmounts, and returns once every digest is stored; it exits 2 if that
	failed. It also waits for the parity of the files that were written, and
	shows that progress on a terminal. *fusermount3 -u* and SIGTERM unmount too,
	without waiting.

	The volume may still be open elsewhere: through a bind mount, in another
	mount namespace, or in a mount that *umount -l* detached while files were
	open. _MOUNTPOINT_ is then unmounted, but the daemon stays and keeps the
	volume locked; *unmount* says so at once, and exits 2. The daemon ends when
	the last of these is gone, or on SIGTERM.

*status*
	Shows a mount's settings, its work so far, and the damaged files it has met. See *JSON* for the
	keys.

A mount keeps running when *sumfs* is upgraded. *status* and *unmount* work with
the mount of any version. If the two versions speak different protocols, the
other commands say so and exit 2: unmount, and mount again.

## Mount options

*backend=auto*|*cuda*|*cpu*|*xxhash*
	What computes the strong digests of blocks as data is written. With *xxhash* nothing does, until
	they are asked for. *auto*, the default, uses the GPU for all but small amounts, and is *xxhash*
	if there is none. *cuda* always uses the GPU, and refuses to start without one. If the GPU
	fails, the CPU takes over.

	*auto* takes the GPU once 64 MiB of work has come within a minute, and gives it back after a
	minute without any, so an idle mount has nothing on the card. The CPU computes the same digests
	meanwhile. A card that is busy or full is logged, and tried again after a minute. *cuda* holds
	the GPU for as long as it is mounted.

*hash=*_ALG_[*:*_ALG_...]
	The digests computed unasked: any under *DIGESTS* but *xxh3*. The others are computed on
	request. The default is the volume's; see *SETTINGS*.

*block_size=*_SIZE_
	A power of two from 4K to 1M, for files that get digests from now on. The
	default is the volume's.

*strict*
	Opening a *changed* or *new* file gives EIO, except with O_TRUNC.

*nolist*
	Leaves the computed attributes out of *listxattr*(2).

*passfile=*_FILE_
	Takes an encrypted volume's passphrase from _FILE_. See *ENCRYPTION*.

*remount*
	For root, as *mount -o remount,ro* _MOUNTPOINT_: changes *ro*, *rw*, *suid*, *dev* and *exec*.
	If _BACKING_ is named too, *mount*(8) resets those that are not given. The daemon keeps its
	other options, and another *hash*, *block_size*, *noatime* or *sync* is refused. After
	*remount,ro* it may still store digests and heal. A mount that began with *ro* writes nothing,
	and cannot become *rw*.

These options of *mount*(8) and *mount.fuse3*(8) work too: *ro*, *allow_other*, *allow_root*,
*auto_unmount*, *noatime*, *nodiratime*, *strictatime*, *sync*, *dirsync*, *noexec*, *suid*, *dev*,
*max_read=*, *debug* and the SELinux contexts. Others, such as *uid=* and *fsname=*, are refused.
*default_permissions* is always on. *nosuid* and *nodev* are the default, but through *mount*(8)
root gets those of _BACKING_. Write a comma within a value as *\\,*. A backing filesystem without
_user.\*_ attributes can be mounted only *ro*.

## At boot

```
/srv/data  /mnt/data  fuse.sumfs  allow_other,nofail  0  0
/srv/safe  /mnt/safe  fuse.sumfs  noauto,passfile=/root/safe.pass  0  0
```

In _/etc/fstab_, *noauto*, *nofail*, *\_netdev* and *x-systemd.\** work as for any
filesystem. If the backing directory is on a disk of its own, name that disk's
mount point in *x-systemd.requires-mounts-for=*.

## Differences from the backing filesystem

Programs see what they would in _BACKING_, except for these.

*Replaced files*
	A name that is replaced in _BACKING_ shows its new file within a second, even if that has the
	old one's inode number. *sumfs* tells the two apart by the backing filesystem's file handles.
	Where those are missing or do not last, as on mergerfs and other FUSE filesystems, it goes by
	the type, the device number and a symbolic link's target, and takes anything else for an edit of
	the old file.

*Export over NFS*
	A mount made by root can be exported, with _fsid=_ in _/etc/exports_. Its file handles outlast a
	remount if the file is on ext4, XFS, btrfs, f2fs or tmpfs, in the same filesystem and subvolume
	as _BACKING_, and has an inode number below 2^32. Other handles give ESTALE once the kernel has
	forgotten the file. As with _no_subtree_check_, a handle follows a file that is moved out of
	_BACKING_. Clients see no _user.\*_ attributes. Their open files keep the mount busy until the
	server is stopped.

*BACKING on NFS*
	It needs NFS 4.2, for attributes. *fallocate*(2) has the modes that NFS has. NFS, bindfs and
	sshfs keep a removed file under another name while it is open, so a mount first moves it to
	_.sumfs/unlinked_. A rename over an open file then takes two steps. A crash between them leaves
	the old file in that folder, and the next mount says so. Remove files through the mount: one
	that is removed in _BACKING_ can stay for a while as _.nfsXXXX_, which *scrub* takes for a move.

*Full attributes*
	On ext4 and f2fs, a file's attributes share about 4 KB. If its own leave no room for a record,
	it stays *new*, and that is logged. A *scan* of an unmounted volume counts it as an error. In
	a mount, *scan* counts it as recorded, but its digests last only while the daemon holds them.

*chattr*(1)
	The flags are the backing file's. An immutable or append-only file can take no record: *scan*
	gives an error for a new one, and an append makes it *changed*, so that its reads are no longer
	checked. If it is known to be damaged, the append gives EIO. An encrypted file cannot be
	append-only. *chattr* and *lsattr* open the file, which *strict* may refuse.

*cp*(1)
	On XFS and btrfs, a copy within a plain mount shares the original's extents, and gets its
	digests without a reading. Damage that nobody has met is then in both, and only the
	original's parity can heal it.

*ctime*
	Storing a record moves the backing file's ctime, but a mount hides its own stores, also after a
	remount. The real ctime shows, so that a backup program reads the file once more, in three
	cases: a *scan* or *scrub* of the unmounted volume stored the record; the filesystem's times are
	whole seconds; or another file has taken this one's place in _.sumfs/ctimes_, which has about a
	million, by inode number. An attribute that is set in _BACKING_ at the very moment of a store
	may not move the mount's ctime.

*atime*
	It moves as on _BACKING_, but not for reads from the mount's page cache. With *strictatime*,
	each open of a file drops that cache, and each read that reaches *sumfs* moves its atime. That
	also moves the ctime in _BACKING_.

*sync -f*
	FUSE does not pass it on, so it makes nothing durable. Use *fsync*(2), or name _BACKING_.

*overlayfs*
	It copies computed attributes up, where they go stale. Mount a lower layer with *nolist*.

*statx*(2)
	It gives the birth time from Linux 6.6 on. FUSE does not pass the flags of *chattr* on to it.

*O_TMPFILE*
	It works from Linux 6.1 on, where the backing filesystem has it.

# DIGESTS

[[ _ALG_
:[ *As printed by*
:[ *For one large file*
|  *sha1*, *md5*, *sha256*, *sha512*
:  *sha1sum* and its kin
:  Serial
|  *xxh3*
:  *xxhsum -H3*
:  Serial
|  *blake3*
:  *b3sum*
:  Folded
|  *crc32c*
:  *rhash --crc32c*, S3, Google Cloud Storage
:  Folded
|  *crc64nvme*
:  S3
:  Folded

A _serial_ digest takes one core from the start of a file to its end. A mount computes it along with
writes that come in order; after any other write it costs a reading of the whole file. A _folded_
digest is put together from values that are stored for each block. So all cores or the GPU can scan
one file, and where *hash* names the algorithm, a write anywhere costs only the blocks that it
touches. BLAKE3 must still hash a hole, though it does not read it.

To change a volume's algorithm, set *hash* with *config*, and run *scan*, which gives the
files that are already recorded the new digest too.

# ATTRIBUTES

Digests are lowercase hex with no newline, and cover every write that returned
before they were asked for. Asking needs read permission, and gives a *new* file
its record.

*user.sumfs.*_ALG_
	The digest of the whole file. For a damaged file it is what the digest should
	be, or EIO if that is not known.

*user.sumfs.*_ALG_*.base64*, *user.sumfs.*_ALG_*.raw*
	The same as object stores show it, and as bytes, which is how Bazel reads it.
	CRCs are big-endian. A store's checksum of a multipart upload is the same only
	if it is of the full object, and not _composite_.

*user.sumfs.etag*, *user.sumfs.etag.*_SIZE_
	The ETag that S3 gives the file when the AWS CLI uploads it with its defaults,
	which are parts of 8M, or in parts of _SIZE_, such as *5M*. A file that is smaller
	than one part has its plain MD5. Parts are doubled until there are 10,000 at
	most. S3 gives other ETags with SSE-KMS or SSE-C. An ETag is not stored: each
	request reads the whole file, and gives EIO if that is damaged.

*user.*_ALG_
	The same as *user.sumfs.*_ALG_, for *sha1*, *md5*, *sha256* and *xxh3*. For another
	algorithm, this and the block attributes exist only where *hash* names it; see
	*Your own attributes*.

*user.*_ALG_*.block.*_N_
	The digest of block _N_, from 0. The last block is not padded. ENODATA past
	the end.

*user.*_ALG_*.block.*_N_*-*_M_
	Blocks _N_ to _M_, or to the last, each ending in a newline. E2BIG for more
	than 1,000.

*user.sumfs.block_size*
	In bytes.

*user.sumfs.parity*
	*none*, *stale* or *current*: whether the file has parity, and whether that
	was computed for its present content. The parity itself is not checked.

*user.sumfs.verify*
	Reads the file from the disk now, as *verify* does. The value is *ok* or one
	of the *STATUSES*, with the damaged ranges after *corrupt*.

*user.sumfs.backing_path*
	Where a file or directory is stored. Only with *Hidden names*.

Other names of these forms, and files that are not regular, give ENODATA. *listxattr*(2) shows
*user.*_ALG_ for the algorithms of *hash=*, but leaves out a digest that is not at hand if the file
is over 64 MiB or damaged. It lists a read-only file's digests only to root, since for anyone else
*tar --xattrs* cannot unpack a read-only file that has attributes; they can still be asked for by
name. Setting or removing a computed name, or any *user.sumfs.\**, succeeds and does nothing, since
copying tools do that blindly. On a plain volume the backing file carries *user.*_ALG_ too.

## Your own attributes

*user.sha512*, *user.blake3*, *user.crc32c* and *user.crc64nvme* are ordinary attributes where
*hash* does not name their algorithm. Where it does, the mount shows the digest instead. A value
that you set, before or meanwhile, stays on the backing file, and shows again when *hash* no longer
names the algorithm. A value that equals the file's digest is taken for a copy of it, and not for
your own.

An ordinary attribute does not follow edits, and is encrypted only with *Hidden names*. So if you
copy files with their attributes out of a mount that has *hash=blake3*, give the destination that
algorithm too. An encrypted mount then also drops a digest that is set on a file while it is empty,
as *tar* sets it.

# TREE COMMANDS

These are *scrub*, *scan*, *verify*, *manifest*, *repair*, *accept* and *forget*. A _PATH_ is a file
or directory in a mount, or in an unmounted backing directory, whose root is found by walking up.
While a volume is mounted, name its files through the mount point. The commands open only regular
files, follow no symbolic link that they meet in a walk, and go on after an error. A root below
_PATH_ is handled as a volume of its own.

What a command passes over is counted as _skipped_, and named on standard error: a mount point, a
file that is written while it is being recorded, or one that vanishes. *--quiet* still names the
first two. Skipping does not change the exit code, except that of *forget*.

*scrub*
	The one command for a timer. Records *new* files, notices moved and *missing* ones, verifies the
	longest-unchecked data first, heals what parity can, completes the parity, and stores the
	results in the catalogue. It also reports the damaged and *changed* files that earlier runs
	found. A file that was edited outside the mount stays *changed* until you *accept* it. One that
	was replaced, as many editors do when they save, has no record, and is recorded afresh. *scrub*
	never makes a root: without one it exits 2. See *SCRUBBING*.

*scan*
	Records *new* files, and computes the digests that recorded ones lack. If _PATH_ is a directory
	in no volume, it becomes a root. Files that are complete are not read, so *scan* does not look
	for damage: *verify* does. The summary counts them as _already recorded and not read_, and not
	as *ok*.

	It notes moved and missing files in the catalogue, without printing them or
	failing. A scan of a whole unmounted root, with no error and nothing excluded
	or skipped, also removes the tables and parity that no file uses, but only
	once every loss has been accepted.

	Where *parity* is set, it also builds the parity that is absent, stale,
	damaged or of another percentage. For that it reads all parity there is.

	Recording changes each backing file's ctime, so backup tools that go by
	ctime read it once more.

	A file that differs from the list of *--manifest*, or from a digest that it carries, is
	*corrupt* and is not recorded; see *Earlier digests*. Unlisted files are recorded. Where a
	record has the listed algorithm, the list is compared with that, and the file is not read.

*verify*
	Reads everything from the disk, and compares it with the stored digests. It
	checks the parity too, and says on standard error which damaged files that
	can heal. It changes no content, records no file, and does not notice a
	deleted one. Where there is no root, as when a disk is not mounted, it exits 2.

	With *--manifest* it does the job of *sha1sum -c*, *b3sum -c* and
	their kin instead, on any directory. With _DIR_, names are relative to
	it, and its unlisted files are *new*. See *MANIFESTS*.

*manifest*
	Prints each file's digest and its name relative to _DIR_, as *sha1sum -c --strict* reads them.
	It stores nothing, and works on any directory. A stored digest is printed without reading the
	file; for *new* and *changed* files, that of the present content. Lines come in the byte order
	of their paths, unless the names in one directory take more than 32 MiB. The file that standard
	output is redirected to is left out.

	Given a file, or several paths, it prints names as they were given. With several algorithms it
	prints a BSD line for each, such as *SHA1 (*_NAME_*) =* _DIGEST_. For a file that it finds
	damaged, it prints only stored digests, and exits 1. It does not look for damage, so *ok* in its
	JSON is no verdict. *--hash etag* or *etag:*_SIZE_ prints ETags, as under *ATTRIBUTES*; after
	other algorithms it comes last, as in *crc64nvme:etag:16M*. A damaged file has no ETag, and
	*--manifest* checks an ETag only in a GNU line, and only that of a file of one part.

*repair*
	Verifies _PATH_, and heals damaged blocks from parity. Only data that matches the stored digests
	is written, and mtime is kept. Parity that is absent or damaged is built anew. *changed* files
	are not restored. For each file that stays damaged, standard error says why.

	With *--from*, what parity cannot give comes from _COPY_, a second copy of
	the file or tree. The two are combined where neither is enough. If _PATH_ is
	a file and _COPY_ a directory, the file of the same name in it is used. The
	copy is only read, needs no digests, and may be damaged itself. For an
	encrypted volume it is plaintext, or a backup of the same volume's backing
	directory; in a mount, only root and the user who mounted can use the latter.
	Symbolic links below _COPY_ are not followed.

	With *--missing* too, a file that is in the catalogue or the list, and is
	gone, is restored if the copy has its digest. It gets its content, its mtime,
	the copy's mode without set-id bits and, if root runs the command, the copy's
	owner. Attributes and hard links are not restored, and nothing is replaced. If
	*repair* is killed it can leave a file named _.sumfs-restore-\*_: delete it.
	*--missing* goes with neither *--ignore-missing* nor *--files-from*.

	A file that differs from an earlier digest, or from the list of
	*--manifest*, needs a copy that has that digest as a whole. It then gets a
	record of the copy's content, and only the blocks that differ are written.
	The list then outranks the file's own record. With *--manifest*, a directory
	that is in no volume becomes a root.

	Such a difference may also be an edit, or the wrong list. So a file is left
	alone if it is over two seconds newer than the copy or than the list, or if
	it matches its own record and has another size than the copy. A file that
	only differs from its *user.*_ALG_ needs a copy with the same mtime. If such
	a file is damaged all the same, copy the good one over it. In a mount, only
	root can repair a setgid file by a digest.

	*repair* also undoes an outside edit that restored the mtime; see *Healing*. Run it with
	*--dry-run* first, and *accept* the files that you edited.

*accept*
	Takes the present content of each file as right, and removes the earlier
	digests that it contradicts, a *cshatag* tag among them. Like *repair*, it is
	for the file's owner and root. An encrypted page that is damaged has no
	content to accept: repair or overwrite the file.

	A _PATH_ that is gone is taken as lost, and leaves the catalogue. For a directory that exists,
	only the files below it that are already known to be *missing* are accepted; if there are none,
	that is an error.

*forget*
	Removes all that *sumfs* stored from a plain, unmounted volume; _DIR_ must
	be its root. _.sumfs_ goes last, and only if every record went and nothing
	was skipped; otherwise *forget* exits 2.

SIGINT, SIGTERM and SIGHUP stop a command. It stores the digests of the files
that it has finished, says on standard error and in its summary that the results
are incomplete, and then dies of the signal. Progress is shown if standard error
is a terminal.

## Reading the disk

The page cache can hold a good copy of a bad sector. So *scrub*, *verify*,
*repair*, *accept*, *scan --manifest* and *user.sumfs.verify* use O_DIRECT. On ext4,
XFS and other filesystems that promise such reads (Linux 6.1 and later), the
cache stays as it was. Elsewhere, as on btrfs and FUSE, a file's pages are also
dropped from the cache, before and after it is read.

Some caches cannot be bypassed: ZFS's own (unless its _direct_ property lets
O_DIRECT through), that of an NFS or SMB server, a virtual machine's host, a
RAID controller and the drive, and the cache below a FUSE filesystem that does
not pass O_DIRECT on. Records, tables, and small files that btrfs keeps within
its metadata are read through the page cache too.

## Earlier digests

A file may contradict a digest that *sumfs* did not make for its record:

- the list of *scan --manifest*;
- a *cshatag* tag: _user.shatag.sha256_, with a _user.shatag.ts_ that matches
  the file's mtime;
- a *user.*_ALG_ on a *new* file of a plain volume, as *rsync -X* from a mount
  leaves it, or as remains when a record is damaged, unless that is an ordinary
  attribute there;
- the catalogue's, for a file that has lost its record and still has the same
  path, size and mtime. If it was damaged or missing, the size or the mtime is
  enough, so that a bad copy does not pass for a repair.

Such a file is *corrupt*, with no ranges, and stays so across scans, requests
for its digests and remounts. It can still be read. This ends with *repair*, with
*accept*, or when its content is edited. A *user.*_ALG_ has no date, so an edit
outside the mount does not end it, but *scan --changed* does.

Meanwhile the mount lists the earlier digest as the file's *user.*_ALG_, so that a
copy is *corrupt* too. Its block digests are those of the present content.

When a file differs from a list, the listed digest is kept in the backing file's
_user.sumfs.expected_. It is not kept if the file matches its own record and is newer than the list,
or if someone other than its owner or root scans it in a mount. Another list does not overrule it.
After a scan with the wrong list, run *verify --manifest* with the right one, which ignores that
attribute, and *accept* the files that pass.

## Wrong answers of the GPU

The CPU reads a block or a file again before it is called damaged. The GPU computes each whole-file
digest twice, and likewise the blocks' values for a folded one. If all blocks match their XXH3, and
only a stored block digest or only a stored whole-file digest disagrees, that digest is wrong and
the data is good. This is logged, and the digest is corrected, except by *verify* on an unmounted or
read-only volume. If both kinds disagree, the file is *corrupt*, unless the whole-file digest was
only folded from those of the blocks.

## Subvolumes and mount points

A btrfs subvolume is walked like any directory, and belongs to the root above
it. A snapshot of a root is a root. *scan*, *repair* and *forget* skip a
subvolume or mount that is read-only.

Any other mount point is skipped without being touched, so a dead or hung one
does no harm. That includes a bind mount of a directory or a single file, even
from the same filesystem, and a subvolume that is mounted there. Before Linux
5.8, all subvolumes count as mount points, and bind mounts may go unnoticed.

A sumfs mount does show the filesystems below its backing directory, and keeps
their files' tables in its own _.sumfs_. To reach those files while it is
unmounted, use *--cross-mounts*.

Catalogued files on a filesystem that is not mounted at the moment do not become
*missing*; nor do those of a directory that cannot be read. For *scrub*, both are
errors. To give up such a filesystem's files, *accept* its mount point.

*sumfs* cannot know of an absent filesystem that is not catalogued, nor of files that a mount
covers. *scan* takes their tables for those of deleted files, and *forget* leaves their records.
Such a file is still checked as a whole, and the next *scan* that finds it sound makes its table
again. Until then, damage to it has no range, cannot be healed, and makes all of it unreadable in
the mount. To keep tables and parity, give *scan* an *--exclude* while the filesystem is away.

## Options

A _DURATION_ is a whole number with *s*, *m*, *h* or *d*. A _SIZE_ or _RATE_ is a whole number of
bytes, or with *K*, *M*, *G* or *T* for powers of 1,024.

*--cross-mounts*
	Enters mount points. Their files belong to the volume being walked, unless
	the mount point is a root or a sumfs mount itself. Likewise, the root of a
	_PATH_ is looked for above the top of its filesystem.

	A mount that is dead, or gives no answer in ten seconds, is an error. Still
	skipped are a bind mount that leads back to a directory above it, a single
	file from a sumfs mount, and whatever is mounted within a sumfs mount and
	is in no volume (*manifest* and *verify --manifest* read such a directory).

*--changed*
	For *scan*: also takes in *changed* files of one's own (for root, anyone's),
	and those that differ from their *user.*_ALG_. It accepts the loss of all
	*missing* files too.

*--base64*
	For *manifest*: prints digests as object stores show them, in JSON too. ETags stay
	as they are.

*--quick*
	For *verify*: compares XXH3 only.

*--cached*
	For *verify* and *scan --manifest*: reads through the page cache. That is
	faster for files that are in memory, and says nothing of their disk.

*--dry-run*
	For *repair*: changes nothing, and prints *would repair* _PATH_ _RANGES_ for
	each file that parity or the copy can repair wholly. The files still count as
	damaged, so it exits 1.

*--json*
	Prints one JSON object a line. See *JSON*.

*-q*, *--quiet*
	Prints nothing when all is well and nothing is skipped, and no progress.

*-j*, *--jobs* _N_
	The number of threads, from 1 to 256. The default is one for each core.
	Without this option, commands that read the disk also keep 32 to 40 files of
	256 KiB or less under way at once.

*--exclude* _GLOB_
	Leaves out the files and directories whose name, path below _PATH_, or whole
	path matches. *\** matches */* too. It can be repeated. Not for *forget*.

*--files-from* _FILE_
	Takes paths from _FILE_, or with *-* from standard input: one a line, or
	ended by NULs as *find -print0* writes them. For *scan*, *verify*, *dupes* and
	*accept* they add to those on the command line. For *manifest*, *repair*
	and with *--manifest*, they are relative to the directory, and limit the
	work to themselves. Not for *scrub* or *forget*.

*--shard* _K_*/*_N_
	For *scan* and *verify*: does part _K_ of _N_. See *SHARDS*.

*--backend* *auto*|*cuda*|*cpu*|*xxhash*
	As the mount option. *auto* starts the GPU only for a job that is large
	enough to gain. In a mount, the mount's back end does the work. *forget*
	ignores it.

	*verify* can spread one file over all cores, and skip its holes, only if
	its blocks have strong digests. Without a GPU, *scan* records those for
	files over 64 MiB, and for all with a folded digest or *--backend cpu*.

*--hash* _ALG_[*:*_ALG_...]
	The digests that *scrub*, *scan* and *accept* record, or that *manifest* prints. The default is
	the volume's *hash*, or *sha1* outside a volume. *manifest* defaults to the first algorithm of
	the first path's volume. In a mount, recording uses the mount's. With *--manifest* it also tells
	the algorithm of lines that name none; see *Which algorithm*. Otherwise the other commands
	ignore it.

*--passfile* _FILE_
	Takes an unmounted encrypted volume's passphrase from _FILE_.

*--no-key*
	For *verify* and *repair*: see *Without the key*.

# SCRUBBING

A scrub first walks _PATH_, then records what is new, and then verifies. Without
bounds it verifies everything. With them it stops early, and the next run goes on
from there. It saves its place as it goes, so a crash repeats little. Any run
finishes a large file that an earlier one began, without reading its first part
again. A second scrub of the same volume exits 2 at once.

*--time* _DURATION_
	Stops after this time. The walk counts towards it, but always runs to its end.

*--bytes* _SIZE_|_N_*%*
	Stops after this much content, or this share of the content in _PATH_.

*--limit* _RATE_
	Reads at most this many bytes a second, in a mount too. Like *--bytes*, it
	counts content, and not parity.

*--older-than* _DURATION_
	Verifies only what was last verified longer ago, is damaged, or lacks parity.

*--known-bad*
	Verifies only the files that are known to be damaged.

*--no-heal*
	Reports damage, and leaves it as it is.

A scrub is _successful_ if it reaches its end or its bound without an error, whatever damage it
finds. A run with *--known-bad* never is, nor is one whose bounds let it read nothing. On a
completely full disk a scrub cannot store its results, and exits 2; *verify* still works.

## Large files

A file over 64 MiB, or over a quarter of a second's worth of *--limit*, is verified
in parts, by the XXH3 of its blocks. Such files are read one at a time. A run can
end inside one, and the file's time of verification is that of its oldest part.

Recording a new file, and building its parity, must be done in one go. If the time
runs out first, the file is named as skipped: run *scan* on it. A file that is
larger than the whole of *--bytes* is read anyway, if over half of that is left.

In a run with *--time* or *--bytes*, a large file that has changed waits for its
turn among the others, so that it cannot use up every run.

# SHARDS

*scan* and *verify* with *--shard* _K_*/*_N_ do part _K_, from 1, of _N_, which is at
most 65,535. These _shards_ can run at once, on one machine or several, and take each
file exactly once, if none is renamed or linked meanwhile. *sumfs* starts none of them:
use GNU *parallel*(1), or Slurm with _share/sumfs/examples/sumfs-shard.sbatch_ under the
installation's prefix. To give a shard a GPU of its own, set *CUDA_VISIBLE_DEVICES*.

Give all shards the same paths and options, and run them all in a mount or all on the
unmounted volume. If that is encrypted, each shard and the import need *--passfile*.
Each machine may have the volume at another path. A file's shard
follows from its path in the volume, or if it has hard links, from its size and mtime.
So the parts have about as many files each, and no file is divided. Every shard lists
the whole tree, and reports the directories that it skips or cannot read.

A shard reads the catalogue, and never writes it. It notes no missing file, accepts no loss even
with *--changed*, and removes no unused table or parity. With *--manifest*, one shard reports each
listed file that is gone, and each shard decides by itself on the warning under *Which algorithm*.

On an unmounted volume, shards of *scan* shut out mounts and all commands that read or
record files, except other shards of *scan* with the same _N_ and another _K_. Shards of
*verify* lock as *verify* does. Between machines this needs a filesystem whose locks reach
them all, so not NFS with _nolock_ or _local_lock_.

With *--json*, a shard prints a line for every file as soon as it is done, *ok* or not, and always
its summary. *--quiet* does not change that. Keep the outputs outside _PATH_, in a folder for each
run. With *Hidden names* they give the names away, so keep them secret. To run a shard again,
replace its output. If you append instead, add a newline first, since a kill can cut a line short.

## Importing

*--import* _FILE_...
	For *scrub*: takes the JSON of shards into the catalogue, and reads only files whose damage is
	in doubt. The outputs may be joined or interleaved by lines, and may have the tags of
	*parallel --tag*. It takes no bound such as *--time*, and no output of *verify --manifest* or
	*verify --no-key*.

	*-* is standard input. Unless the volume is mounted, save the output first: the import
	locks out shards that are piped into it.

An import walks _PATH_ and notices moved and missing files, like any scrub. It heals and
records nothing. Give it the shards' *--exclude* and *--cross-mounts*. A file counts as
verified when its shard began, and only by *verify* without *--quick* or *--cached*.
Only such a run can be a successful scrub. After any other, the import and *health* say
_recorded, not verified_. The import names damaged files without their byte ranges, which
are in the shards' output. Of the files that an unfinished run left out, it gives only the number.

A file that has changed since its check, if only in its ctime, is skipped. A read in a
mount with *strictatime* is such a change. A file is also skipped if a killed *scan* did
not get to store its record. A result replaces no later one, and clears no damage that
was found after it. A damaged file is followed if it was renamed, and is read again if
it has changed or has passed a check since. If it cannot be found, it is *unverified*,
or *missing*.

Never import the results of a snapshot or disk image: they would pass for the original's.

The run is _unfinished_ if:

- a shard has no output, has lost lines, was killed or interrupted, or met errors. Of a
  shard that was run several times, the last attempt counts;
- a line is not a shard's, or the shards differ in _N_ or in their command;
- some shards are of a finished run that was imported, and others of a later one;
- a shard began over a minute in the future;
- the shards left out a file that was neither made nor written since they began. It may
  have been moved in or linked meanwhile, or they ran on another tree;
- more files are skipped as new or changed than are taken in.

All that the shards did find is then taken in. The import says what is lacking, and exits
2, or 1 if there is damage. *health* shows the last scrub as unfinished, which does not change
its exit status, and *log* has the event *unfinished*.

Importing a finished run again does no harm. The import then says _already imported_, gives
the date of the run, and exits 3, since a new run may have failed to start. Shards of two
runs cannot be told apart unless one of the runs was imported and finished.

A script can append this line to a shard's output before it starts *sumfs*, as the one for
Slurm does. It counts as an attempt, so the shard is unfinished unless results follow.
_TIME_ is in nanoseconds since 1970.

	{"started":{"number":_K_,"count":_N_,"started\_ns":_TIME_}}

# THE CATALOGUE

The catalogue holds each file's path, size, mtime, digest, status and time of last verification, and
the history. *scrub*, *scan*, *repair* and *accept* keep it. A mount adds the damage that it meets
or heals, and deletions and renames. A file that is written through the mount enters with the next
*scrub* or *scan*, so until then its loss goes unnoticed. Files that were moved outside the mount
are found by inode, and then by digest. *sumfs-format*(5) describes the database.

Three commands answer from it. They take a _PATH_ as the tree commands do, read no
content, and need a passphrase only for *Hidden names*. They exit 2 if there is no catalogue.

*health*
	Lists the damaged and missing files. It then shows totals, the last scrub, and a chart of how
	long ago the data was verified. A file with several names counts once. It exits 1 while any file
	is damaged or missing. *changed* files are only counted: *diff* names them.

	Only *scrub*, *repair* and imported shards count as verification; *verify* does not
	write to the catalogue. A file with a new inode, such as every file of a copied volume,
	keeps its history, but counts as never verified once a *scrub* or *scan* has
	seen it. That does not apply if the backing filesystem is FUSE or SMB, whose
	inode numbers may not last.

*diff*
	Compares names, sizes and mtimes with the catalogue, and changes nothing. It
	prints *added* _PATH_, *removed* _PATH_, *changed* _PATH_ and
	*moved* _OLD_ *->* _NEW_, and exits 3 if there is any. It takes *--exclude*.

*log*
	Prints the history of a file or tree, oldest first, with that under its earlier names. A line
	has the time in UTC, the event, the path, the digest or *-*, and _USER_*/*_COMMAND_. The events
	are *added*, *changed*, *moved*, *removed* (through the mount), *missing*, *corrupt*,
	*unreadable*, *healed*, *repaired*, *accepted*, *scrub* for each run, and *unfinished* (see
	*Importing*). A check that finds nothing new adds none. On an unmounted encrypted volume,
	digests are shown only with *--passfile*. Damage to a file with several hard links is
	logged under one of its names.

All three take *--json*, *--passfile* and *--cross-mounts*, and *health* takes *--quiet*.

*--max-age* _DURATION_
	For *health*: exits 3 if any data was last verified longer ago, or never.

*--prometheus*
	For *health*: prints metrics. See *MONITORING*.

*--since* _DURATION_
	For *log*: only the events within this time.

## Limits

Only root and the volume's owner may use the catalogue; in a mount, only root and
the user who mounted it. For a directory that is mounted over itself, the commands
must run in the daemon's network namespace.

Losing the catalogue costs its history, and the knowledge of what is missing. The
next *scrub* says so, sets a damaged one aside, and builds a new one.

A file that was deleted through a mount still shows as *missing*, until it is
accepted, if:

- the daemon crashed within a second of that;
- its backing path is over 4,096 bytes long;
- the mount was of a root within another volume. A mount keeps only the catalogue
  of the directory that is mounted, so the outer volume misses the file.

# DUPLICATES

*dupes* lists groups of equal files, the most wasted space first. It prints them as *fdupes*(1)
does, a name a line and a blank line after each group, so that *duperemove --fdupes* can read them.
A name that holds a line break or starts with a backslash is escaped, and has a backslash before it;
other programs will not find that file. A summary on standard error says how much space could be
freed, without regard to holes or to what is already shared. *dupes* deletes nothing, and stores
nothing.

The paths may be in any volumes, mounted or not, or in none. Hard links are one file,
under the first of its names, and empty files are left out. Files are equal if their
sizes, their blocks' XXH3 and one stored digest are. A *new* or *changed* file is read
only if another has its size, and a recorded one only if it may equal another and the
two have no algorithm in common. Where files of one size have different block sizes,
only SHA-256, SHA-512 or BLAKE3 will do.

A file is named and left out, with exit code 1 and no ranges, if the catalogue or its mount knows it
to be damaged. *Other damage does not show*: such a file still counts as equal to its good copy. So
run *scrub* before you delete one of two; *verify* on an unmounted volume keeps no note of what it
finds. Run *dupes* as the volume's owner or root. Others cannot see the catalogue, and for them
*--blocks* also reads large files, which the summary does not count.

*dupes* takes the options that the *TREE COMMANDS* share, except *--hash*, and these:

*--min-size* _SIZE_
	Leaves out smaller files.

*--blocks*
	Compares blocks instead, by their XXH3. For each file it prints the bytes that are
	also somewhere else, and the name, the most first. Blocks of zeros do not count, and
	blocks of different sizes never match. Files without a record are read. The GPU
	sorts the checksums if there are over four million for each core.

*--memory* _SIZE_
	The most that *--blocks* uses for sorting, at 32 bytes a block. The default is a
	quarter of the memory, up to 4G. More blocks are done in several rounds, each of
	which goes through all files. If one block alone is too common for that memory,
	*--reflink* leaves most of its copies as they are.

*--reflink*
	Has the filesystem store equal files, or with *--blocks* equal blocks, only once.
	The kernel reads and compares the bytes itself, and no content, mtime or record
	changes. It takes btrfs, or XFS with _reflink=1_, and does not work between
	filesystems or on an encrypted volume. You must own the files or be able to write
	them; in a mount, it is for root and the user who mounted. Any such refusal gives
	exit code 2, except that copies on other filesystems only get a warning. btrfs frees
	an extent only when all of it is shared, so *--blocks* may gain less there.

	*Shared extents rot together.* One bad sector then damages every file that shares
	it, so they are no longer copies to repair from. Parity still heals each.

*--dry-run*
	Says how much *--reflink* would share, with what is shared already.

With *--json*, a group is an object with *size*, *duplicate_bytes* and *files*, a list of
objects with a *path*. With *--blocks*, a file has *path*, *size* and *shared_bytes*. Damage
and errors are as under *JSON*. The summary has *files*, *groups*, *duplicates*,
*duplicate_bytes*, *corrupt*, *unreadable*, *skipped*, *errors*, *bytes_read*, *interrupted*
and *exit*; with *--reflink* also *reflinked_bytes* or *would_reflink_bytes*, and with
*--blocks* the number of checksums that the GPU has sorted, as *gpu_sorted*.

# MONITORING

## Timers

The instance of each systemd unit is the escaped path of a mount point, or of an
unmounted backing directory; see *EXAMPLES*. The services run at idle priority, and
fail on exit 1 or 2.

_sumfs-nightly@.timer_
	Runs *scrub* between 01:00 and 02:00. A drop-in for the service can set
	*SUMFS_TIME* (the *--time*, by default 4h), *SUMFS_OPTIONS* (such as *--limit* or
	*--passfile*), and *SUMFS_TEXTFILE_DIR*. That is the node exporter's directory
	for text files, which then gets the metrics after each run, however it ended.

_sumfs-scrub@.timer_
	Runs *verify* weekly, with *SUMFS_OPTIONS*.

## Metrics

*sumfs health --prometheus* prints these, each with the label _path_.
*sumfs-textfile* _FILE_ _PATH_ [_OPTION_...] replaces _FILE_ with that output in one
step. It exits 0 if it did, whatever the volume's health, and otherwise 2.

*sumfs_up*
	1 if the catalogue could be read. If it is 0, there are no other metrics.

*sumfs_files*, *sumfs_size_bytes*
	The number and size of the files that are not missing.

*sumfs_damaged_files*, *sumfs_missing_files*, *sumfs_changed_files*, *sumfs_unprotected_files*
	The files with each status. Damaged is *corrupt* or *unreadable*.

*sumfs_parity_files*, *sumfs_parity_covered_bytes*
	The number and size of the files with current parity.

*sumfs_healed_total*, *sumfs_last_healed_timestamp_seconds*
	How often a file was healed, and when last, or 0.

*sumfs_last_scrub_timestamp_seconds*, *sumfs_last_successful_scrub_timestamp_seconds*
	When the last scrub began, and when the last successful one ended, or 0.

*sumfs_oldest_verification_timestamp_seconds*
	When the longest-unchecked file was verified, or 0 if one never was.

*sumfs_verified_bytes*
	The size of the files by the time since they were verified. The label _age_ is
	*1d*, *7d*, *30d*, *90d*, *365d*, *older* or *never*. A file counts only in the first
	that fits.

## Alerts

_share/sumfs/sumfs-alerts.yml_, under the installation's prefix, has these rules for
Prometheus. Their times suit a nightly scrub; copy the file to change them.

*SumfsDamagedFiles*, *SumfsMissingFiles* (critical)
	There is such a file.

*SumfsCatalogueUnreadable* (critical)
	The catalogue cannot be read, as when the disk is absent.

*SumfsHealed*
	A file was healed within 3 days. The disk may be failing.

*SumfsScrubOverdue*, *SumfsNeverScrubbed*
	No scrub has succeeded for 3 days, or none ever has, after 2 days.

*SumfsScrubFallsBehind*
	Some data was last verified over 90 days ago.

*SumfsDataNeverVerified*
	For 30 days there has been data that was never verified.

*SumfsMetricsAbsent*
	No volume has had metrics for 2 days.

# SETTINGS

*config*
	Stores each _KEY_*=*_VALUE_ in the volume that holds _PATH_. With none, it
	prints all settings in that form. Mounts and commands take them as defaults,
	and their options override them.

	_PATH_ is anywhere in a mount or in an unmounted backing directory. Storing a setting makes a
	directory that is in no volume a plain volume; printing does not. For an encrypted volume, run
	*init --encrypt* first. If one assignment is wrong, none is stored. No passphrase is needed: the
	settings are not encrypted or authenticated.

	In a mount, only root, the user who mounted it and the owner of its top
	directory may set, and not if it is *ro*. A running mount keeps the settings
	that it started with, which *status* shows, until it is mounted again. Only
	*parity* takes effect at once.

*hash=*_ALG_[*:*_ALG_...]
	As the mount option. The default is *sha1*.

*block_size=*_SIZE_
	As the mount option, and also for commands that record. The default is 64K.

*parity=*_N_*%*
	A whole percentage from 0 (the default) to 50. See *PARITY*.

The settings are in _.sumfs/config_, which can be edited by hand. It is UTF-8 text of up to 64 KiB,
with one _KEY_*=*_VALUE_ a line. A *#* starts a comment. Blank lines, blanks around keys and values,
CRLF and a byte order mark are fine. Of two lines for one key, the later counts. A bad line or an
unknown key is ignored with a warning, and an unreadable file is ignored too. Only *config* writes
the file, and it keeps comments and the lines of other keys.

A line *features=*_NAME_,... lists features that the volume uses and that not
every version can handle. This version knows none, so mounts and commands refuse
a volume that lists any.

# PARITY

With *parity=*_P_*%*, each file gets Reed-Solomon parity of its own in _.sumfs_.
It heals flipped bits, zeroed runs, sectors that give EIO, and a lost table. It
does not bring back a deleted file, an older version or a dead disk.

Each 256 MiB of a file, and each shorter file, survives one damaged run of 0.9 x
_P_ percent of its length, and at least any one 4 KiB sector. At 5%, 256 MiB
survive 200 sectors scattered at random. A bad sector in the parity does not
cost the rest of it. Parity takes at most _P_ + 1 percent of the data and 16 KiB
a file, at least 12 KiB, and nothing for 256 MiB of holes.

## Building

*scrub* and *scan* build parity in the same reading as the digests. A mount does so in the
background, a second or more after a file's last writer has closed it. Until then, an edit leaves
the parity of its _group_ stale. A group is 256 MiB of a file, and the last one up to 512 MiB. So a
file that is always open for writing is not protected where it changes. Parity is computed only from
data that passes its check.

Before a write, the mount heals the damage that it has met in the file. Other damage in the group
that is written can then no longer be healed. That includes what only *verify* on the unmounted
volume has found, so *repair* it first.

After a change of the percentage, *scrub* or *scan* converts each file. After
*parity=0*, *scan* frees the space; without any *parity* line, as when the settings
are lost, it keeps what there is. Deleting a file through the mount, and *forget*,
remove its parity.

Parity leaves 1 GiB of the disk free, or a twentieth if that is less. Beyond
that, files stay *unprotected*, and no write fails because of it. If the disk is
too full even for *config*, delete some _.sumfs/\*/\*.parity_: that costs no content.

## Healing

A read, a write or a request for a digest that meets a bad block rebuilds it, and goes on with the
right bytes. The block is rewritten, unless the mount is *ro*, and the log says *healed from
parity*. A rebuilt block must match the stored digests, and mtime is kept. *scrub* and *repair* heal
whole files and trees. *verify* and *scan* heal nothing.

An edit outside the mount that restores the mtime, as some photo and music taggers make, looks like
damage. A read, a scrub or a repair undoes it if parity reaches that far. Make such edits in the
mount, or run *accept* before the file is next read. A plain file that has grown is never healed
from parity, since disks do not append.

Reads give EIO, and leave healing to *repair*, where a difference could be an
edit all the same:

- on a plain volume, after a crash while the file was being written, until
  *repair* or a *scan* has found the file right;
- on an encrypted volume, if another version was copied over the backing file.

A copy of a backing file, as by *cp -a*, uses the original's parity until a *scan*
gives it its own, unless it is setuid or setgid or has capabilities. Until then,
editing or deleting the original leaves the copy *unprotected*.

# MANIFESTS

*--manifest* _FILE_
	For *scan*, *verify* and *repair*: the list, or with *-* standard input. Its
	digests may be any under *DIGESTS* but XXH3, in hex or base64. Several lines for
	one file are checked in one reading. Names are relative to _DIR_, or without one to the working
	directory. A listed name is followed through symbolic links, as by
	*sha1sum*, but nothing outside _DIR_ is recorded or repaired.

*--ignore-missing*
	Passes over listed files that are gone.

*--strict*
	A line that cannot be read is an error. Without this it is only named, by
	number. The other lines are checked either way.

*--status*
	Prints no results; the exit code tells.

It is an error if no listed file was verified.

## Formats

One list may hold any mixture of these:

- GNU lines (_DIGEST_  _NAME_), also ended by NUL, as *sha1sum -z* writes them.
- BSD lines (*SHA1 (*_NAME_*) =* _DIGEST_), and those of *openssl dgst*.
- The CSV of *hashdeep*.
- The output of *certutil -hashfile*, in English or German.
- The output of PowerShell's *Get-FileHash*: as a table, or through
  *Format-List* or *Export-Csv*. A table row that PowerShell wrapped, or cut
  short with an ellipsis, is a line that cannot be read. The other two forms
  keep every path whole.

Lines may end in LF, CR LF or CR CR LF. Upper-case hex, blank lines, *#*
comments, a UTF-8 byte order mark and a last Ctrl-Z are fine. A list that
starts with a UTF-16 byte order mark is converted to UTF-8. No other encoding is
guessed: names are taken as the bytes that they are.

## A digest alone

A list named _f.iso.sha256_ that holds only a digest checks _f.iso_. So does
one whose only line is for standard input, as after *sha256sum <f.iso*. The
suffix is an algorithm, or *.b3*, in either case, and *sum* or *.txt* may
follow it. With *.sha*, *.shasum*, *.sum*, *.hash*, *.digest* or *.checksum*,
the digest's length tells the algorithm. Standard input has no name, so a digest
alone is an error there.

The file is looked for beside the list. If _DIR_ is given and the list lies
outside it, the file is looked for in _DIR_.

## BagIt

A list named *manifest-*_ALG_*.txt* or *tagmanifest-*_ALG_*.txt* with a
*bagit.txt* beside it is read by the rules of RFC 8493. The file's name gives
the algorithm. Any run of spaces and tabs follows the digest, a line may also
end in CR alone, and *%0A*, *%0D* and *%25* in a name stand for LF, CR and *%*.
Nothing else is decoded. In a bag older than version 1.0, a name that exists as
it is written is not decoded at all. An absolute name, or one with a *..*
component, is a line that cannot be read. Lines with the asterisk or the escapes
of *md5sum*, which the RFC does not have, are read with a warning.

Names are relative to the bag. To check a copy of the bag elsewhere, give the
copy as _DIR_, or run the command in it. Only the one manifest is checked, not
whether the bag as a whole is valid.

## Lists that are refused

Nothing is checked, and the reason is given, if a list:

- has digests of pieces of files (*hashdeep -p*, *md5deep -p*);
- is an SFV list (_.sfv_), or a BagIt manifest of another algorithm;
- is invalid UTF-16, UTF-16 without a byte order mark, or UTF-32;
- has a line over 64 KiB, or no checksum line.

## Which algorithm

A GNU line names no algorithm, so one of the digest's length is taken from the list's file name
(_B3SUMS_, _disk.b3_, _sums-crc32c.txt_), or else from *--hash*, whose default is the volume's first
*hash*. Failing that, the length decides: 64 hex digits are SHA-256, 128 SHA-512, and 8 or 16 cannot
be read. A list named for BLAKE2, such as _B2SUMS_, is refused.

If ten or more files of such a list are compared and all differ, a warning says that
the algorithm may be another. They are reported as *corrupt*, but *scan* does not
hold that against them later.

## Other spellings

A file whose name is exactly the listed one always wins. A listed name that no
file has is looked for with slashes for its backslashes, and with accents
composed or decomposed, as lists from Windows and macOS need. An absolute
Windows path is matched by its trailing parts, so _C:\\photos\\d\\f_ can be
_d/f_; the leading parts that are dropped are those that suit most of the list.
Such files are checked last, and reported under their own names.

If several files fit, or one file fits lines that contradict each other, the
name is ambiguous. It is named as such and is *missing*, even with
*--ignore-missing*.

While a listed file is missing, *scan* does not record an unlisted file that
could be it, and says so; that file stays *new*, until a scan without the list. This goes further than
matching: letter case, lost accents, trailing dots and blanks, another encoding
and the leading parts of any absolute path are disregarded too.

# STATUSES

*scrub*, *scan*, *verify* and *repair* print _STATUS PATH_ for each file that is not *ok*, and then
a summary; *repair* also prints *repaired* _PATH_ for a file that it has mended from a copy, or
whose parity it has built. Backslash, newline and carriage return in a path are escaped as by
*sha1sum*. On a terminal, so are other control bytes and bytes that are not UTF-8. *scrub*,
*health*, *diff* and *log* always escape those too, since their output goes to logs and mail.
Scripts should use *--json*.

*corrupt* (exit 1)
	Content or size differs from the record although mtime does not, or from
	the manifest or an earlier digest. Known byte ranges follow the path, as
	_START_*-*_END_,... inclusive. On an encrypted volume, any difference is
	*corrupt*.

*unreadable* (exit 1)
	The disk gave an I/O error.

*missing* (exit 1)
	In the manifest, and gone. For *scrub*, *health* and *repair --missing*: in the
	catalogue, and gone without passing through the mount. It stays so until it is
	back, or until *accept* or *scan --changed* takes the loss in.

*changed* (exit 3)
	Edited outside the mount: mtime and content both differ.

*new* (exit 3)
	No digests yet, or a damaged record, which standard error then names.

*unverified* (exit 3)
	What can be checked passes, but some ranges cannot be, as after a crash.
	The blocks that may have been written then are listed, like damaged ones. *scan* and
	*scrub* protect them again.

*unprotected* (exit 3)
	Only where *parity* is set: the content is right, but its parity is absent, stale or damaged. So
	is a file that was touched outside the mount, since damage to it would pass for an edit. *scan*
	and *scrub* put both right.

*healed* (exit 0)
	Was damaged, and *scrub* or *repair* has made it right from parity alone. It is
	printed even with *--quiet*, since it is news about the disk.

# JSON

Output is ASCII. A tree command prints an object for each file that its text
form would name:

*path*
	The path; escaped as on a terminal if it is not UTF-8.

*path_hex*
	Only if the path is not UTF-8: its bytes in hex.

*status*
	*ok*, one of the *STATUSES*, or *error* with the cause under *error*. An entry
	whose hidden name does not decrypt has a line with *undecrypted*, and the summary
	then counts those under that key.

*ranges*
	The damaged ranges, as [[_START_,_END_],...], inclusive.

*recorded*, *repaired*, *accepted*
	*true* if the command did that to the file.

*would_repair*
	For *repair --dry-run*, in place of *repaired*, here and in the summary.

*repairable*
	For a *corrupt* or *unreadable* file in *verify* and *repair*: whether its
	parity can heal all of it.

*backing_path*
	With hidden names, for a file that is or was damaged: where it is stored.

*record_damaged*
	*true* if the file had a record that could not be read.

*sha1*, *md5*, *sha256*, *sha512*, *blake3*, *crc32c*, *crc64nvme*, *etag*
	For *manifest*: those that were asked for.

*size*
	For *manifest*: the size of the content, in bytes.

*shard*
	With *--shard*, here and in the summary: its *number* and *count*, its *command*,
	*started_ns*, and the number of this *line*.

*check*
	With *--shard*: what *scrub --import* needs. The *digest* in it is sealed on an
	encrypted volume.

*not_read*
	With *scan --shard*: *true* if the file was already recorded, and was not read.

The last line is {"summary":{...}}, with:

*files*, *ok*, and each of the *STATUSES*
	The number of files, in all and with each status.

*recorded*, *repaired*, *accepted* or *forgotten*
	The number that the command did that to. *repaired* includes the *healed*.

*not_read*
	For *scan* and *manifest*: how many of the *ok* files were not read, because
	their digests were already recorded. For *scrub --import*: how many the shards
	did not verify.

*skipped*, *errors*, *bad_lines*
	Files and directories passed over, errors, and (with a manifest) lines that
	could not be read.

*bytes_read*
	File data read.

*backend*, *gpu_bytes*, *cpu_bytes*, *gpu_parity_bytes*
	The back end at work, the bytes given strong digests in batches, and those
	encoded or decoded on the GPU. In a mount these include its other work in the
	meantime.

*more*
	For *scrub*: whether a bound left work for the next run.

*ended_ns*
	With *--shard*: when it ended, in nanoseconds since 1970.

*shards*, *unfinished_shards*, *finished*
	For *scrub --import*: _N_, how many of those are unfinished, and whether the run as a
	whole is finished.

*already_imported*
	For *scrub --import*: whether this finished run had been imported before.

*interrupted*, *exit*
	Whether a signal stopped the command, and its exit code if none did.

*sumfs diff* prints *status* (*added*, *removed*, *changed* or *moved*), *path*, and for a
move *old_path*. Its summary has the number of each, *skipped*, *errors* and *exit*.

*sumfs log* prints *time*, *event*, *path*, *command*, *user* and *uid*, and where there are
any, *old_path*, *algorithm* and *digest*. Its summary has *events* and *exit*.

*sumfs health* prints one object. Times are like *2026-03-01T01:00:00Z*, or null:

*files*, *bytes*, *changed*, *unprotected*, *healed*, *last_healed*, *oldest_verified*
	As the metrics in *MONITORING*.

*damaged*, *missing*
	Lists of paths.

*parity*, *verified*
	The *files* and *bytes* with current parity, and the same for each age.

*last_scrub*, *last_successful_scrub*
	Null, or *started*, *ended*, *files*, *bytes* and *succeeded*. *ended* is null if it is
	unfinished.

*exit*
	The exit code.

*sumfs status* has these keys:

*backing*, *pid*, *encrypted*, *hash*, *block_size*
	The backing directory, the daemon's process, and the mount's settings.

*backend*, *device*, *gpu_failure*
	The back end at work (*cuda*, *cpu* or *xxhash*), the GPU's name or null,
	and why the GPU was given up or null. Under *auto*, *backend* is *cuda* whether or not
	the GPU is held at the moment. A card that CUDA cannot use shows only at its first use.

*queue_depth*
	Extents that wait for digests.

*parity_queue_files*, *parity_queue_bytes*
	Closed files that wait for parity, and their size.

*gpu_bytes*, *cpu_bytes*, *gpu_cipher_bytes*, *gpu_parity_bytes*
	Bytes given strong digests in batches, bytes encrypted or decrypted on the
	GPU, and bytes encoded or decoded there.

*damaged*
	The backing paths of up to 1,000 damaged files that the mount has met. Only
	root and the user who mounted it see them.

*sumfs config* prints one object, the resulting settings:

*hash*, *block_size*, *parity*
	A list of names, a number of bytes, and a number of percent.

# ENCRYPTION

*init --encrypt*
	Makes an empty directory (_lost+found_ aside) an encrypted volume. File
	contents and digests are encrypted with AES-256-GCM. Sizes, times, owners and
	modes stay visible. So do names, link targets and users' attributes, unless
	*--hide-names* is given too. That cannot be changed later.

A passphrase is asked for on the terminal, without echo, unless a file is named. Then it is the
file's first line, of 1 to 1,024 bytes, without its line ending or a UTF-8 byte order mark. Spaces
count. Naming a file for a plain volume is an error. So if an encrypted volume lies within a plain
one, give it a command of its own.

If a file has a damaged page and has lost its table too, all of it gives EIO. As
a last resort, unmount and run *setfattr -x user.sumfs.record* on the backing
file. It is then *new*, and its sound pages can be read.

## Keys

A volume has one key, and up to 32 _slots_ that each open it with a passphrase or a
recovery key. A slot has a label; that of the first is *default*. These commands take
the backing directory. All but *key list* need it unmounted, and need any present
passphrase, which *--passfile* can give. They write both copies of the key file anew.

*key list*
	Prints each slot's kind, *passphrase* or *recovery*, and its label. With *--json*
	those are *kind* and *label*, and the summary has *slots*.

*key add*
	Adds a passphrase, which *--new-passfile* can give. *--label* names the slot, in
	1 to 64 bytes; the default is *key* or *recovery*, with a number if that is taken.
	A wrong passphrase is tried on every slot, which takes a moment for each.

	With *--recovery* it makes a random recovery key, and prints it alone on standard
	output. That is the only time it is shown. Type it wherever a passphrase is asked
	for. Case, hyphens and spaces do not count, nor does O for 0, or I or L for 1.

*key remove*
	Removes the slot that *--label* names, unless it is the last.

*passwd*
	Gives the slot that it opened a new passphrase, which *--new-passfile* can give. If a recovery
	key opened it, the passphrase replaces that key. To keep the key, use *key add*.

After a crash in one of these, all the earlier passphrases work, or all the intended
ones, or both. Repeat the command to finish it.

An old key file, as in a backup, still opens the volume with a passphrase that was changed or
removed. To shut its holder out, copy the files into a new volume, from mount to mount, and delete
the old one.

## Hidden names

With *--hide-names*, the backing directory holds no name, link target or *user.\**
attribute in the clear, and neither does the catalogue. Names of up to 255 bytes work.

Commands still take and print plain paths. For an unmounted volume, write them after the
backing directory: *sumfs verify vault/photos/a.jpg*. A stored path works too. *health*,
*diff* and *log* then need the passphrase as well, except for *health --prometheus*. A
report of damage also gives the backing path. A mount's log and its *status* have plain
names. *config* needs no key, so it does not check that a hidden path exists.

An entry whose name does not decrypt, such as a sync tool's conflict copy, is shown as
*sumfs-undecrypted.* and its stored name. So is one that was moved, outside the mount, into another
directory that is not empty. Rename or remove it in the mount, which allows no new name with that
prefix. Until then, every command that walks past it warns and exits 3, and the catalogue leaves it
out; *--exclude 'sumfs-undecrypted.\*'* passes over them. A plain file that was put into the backing
directory is such an entry too: move it out, and copy it into the mount.

A link whose target does not decrypt is reported likewise, and reading it gives EIO. So does reading
an attribute that does not decrypt, which is listed as *user.sumfs-undecrypted.* and a tag. No
command checks attributes.

A copy of the backing directory keeps the names, with or without attributes. Refresh it
with deletions, as *rsync --delete* does, or a directory that was made anew holds entries of
the old one too. For *repair --from* such a copy, name the top of both, and choose files
with *--files-from*. Only a link target of over 608 bytes depends on more of _.sumfs_ than
the key file. A stored path takes at least 65 bytes a level, so *cp* and *rsync* fail on
trees some 60 levels deep.

## Without the key

*verify --no-key* and *repair --no-key* check and heal an unmounted encrypted volume from
its parity, with no passphrase. So the machine that holds a backup can scrub it, if the
backup has _.sumfs_ and the files' attributes, as *rsync -aHSX* makes it. With hidden
names, paths are the stored ones. *--from* takes another backup of the same pages.

A file without current parity is *unverified*. So is one in which written zeros fill a whole group
(253 MiB here, or the file's last part), since they get no parity. So is one whose pages look newer
than its parity, and that one is left alone. Damaged parity is *unprotected*; building it anew needs
the key. A file that has become empty is *corrupt*, and only the key repairs it. The catalogue is
neither read nor written, so deleted files go unnoticed.

This finds accidents, and not tampering: whoever can change the pages can change the
parity too. Make each backup with the attributes. Where a file's data is newer than its
attributes and its parity, a page that an edit turned into a hole passes for damage.

# EXIT STATUS

The first that applies:

*1*
	A file is *corrupt*, *unreadable* or *missing*.

*2*
	Wrong usage, or any other error, such as a file that may not be read.

*3*
	A file is *changed*, *new*, *unverified* or *unprotected*; not for *manifest*
	or *health*. *diff* has found a difference, or *health* data older than *--max-age*.
	A hidden name does not decrypt. A run of shards was already imported.

*0*
	All is well.

# FILES

_.sumfs/_
	The block tables of large files, the parity, and the lock. Losing it costs a
	plain volume no content.

_.sumfs/catalog.db_
	See *THE CATALOGUE*.

_.sumfs/config_
	The volume's settings, if any were made. See *SETTINGS*.

_.sumfs/ctimes_
	The ctimes that a mount shows. It is sparse, and up to 16 MiB long.

_.sumfs/damaged_
	The damaged ranges that mounts and repairs have met, so that a crash during a write nearby does
	not excuse them. It exists only while there are any.

_.sumfs/reserve_
	On XFS, 1 MiB that a mount sets aside, so that files can be overwritten and emptied
	when the disk is full.

_.sumfs/key_, _.sumfs/key.copy_
	An encrypted volume's key slots, twice. Nothing can be read without one of them.

# EXAMPLES

Mount a directory, and ask for a digest:

```
sumfs data mnt
getfattr -n user.sha1 mnt/file
```

Give an archive parity, record it, and see how it stands:

```
sumfs config /srv/archive parity=5%
sumfs scrub /srv/archive
sumfs health /srv/archive
```

Scrub it every night:

```
systemctl enable --now \\
    "$(systemd-escape --template=sumfs-nightly@.timer --path /srv/archive)"
```

Verify it with four processes, and tell the catalogue what they found:

```
parallel --line-buffer sumfs verify /srv/archive --json --shard {}/4 \\
    ::: 1 2 3 4 > shards.json
sumfs scrub /srv/archive --import shards.json
```

Bring damaged and missing files back from a backup:

```
sumfs repair /srv/archive --from /backup/archive --missing --dry-run
sumfs repair /srv/archive --from /backup/archive --missing
```

# SEE ALSO

*sumfs-format*(5), *getfattr*(1), *sha1sum*(1), *fusermount3*(1), *fstab*(5)
