vramp-store(5)

; SPDX-License-Identifier: MIT

# NAME

vramp-store - the folder in which a cache stores written pages

# DESCRIPTION

A store is a folder of three files, which any number of openers on one machine share.
This is version 3 of the format. Numbers are little-endian, hashes are XXH3-64, and the
fields below follow each other with no padding.

*vramp-store*
	The header. It has 12 bytes of magic, "vramp store" and a newline, and a version of
	4 bytes. Then come 8 bytes each: a hash of the rest of the header, the budget, a hash
	of the openers' boot id or 0 after the last has closed, and the serial below which
	pages have been through a power loss, which another boot's id betrays. After 16 zero
	bytes comes the namespace, up to a zero byte or the file's end. While the store is
	open the board follows.

*pages*
	Blocks of 4096 bytes. The bytes after a page's end mean nothing, and a removed
	page's stay until they are overwritten.

*index*
	Slots of 64 bytes in no order, each all zero or the record of one run of a page's
	blocks. Slots are reused in place, so the index never has more of them than the
	budget has blocks, and needs no compaction.

The index is not LMDB or SQLite, since the documented formula for a budget's room leaves
a full folder no byte for one. Stores of versions 1 and 2 must also open whole within
their budgets.

# RECORDS

From the lowest bit up:

[[ *bits*
:[ *field*
|  128
:  the key's high and low half
|  64
:  the page's hash, seeded with the hash of its key and size, 24 bytes
|  3
:  1 for a head, 2 for an outgoing head, 3 for a later run, 4 for a reserved one
|  1
:  whether the page is kept
|  44
:  the low bits of the hash of the parent's key and 8 zero bytes, with 1 for 0; or 0
|  48
:  the page's serial, which counts writes
|  48
:  the time of the last use; in an outgoing or reserved record, the writer's id
|  8
:  127 plus the uses; for an unused page, its distance from a used ancestor
|  40
:  the page's size
|  36
:  the run's first block in _pages_
|  28
:  the run's count of blocks
|  32
:  in a head, a bit for each holder; in a later run, its first block within the page
|  32
:  the low half of a hash of the record so far

A page exists if it has a head, the record of its first run, and the records with that
key, serial and hash cover it. Of two pages with one key or block the higher serial
stands, but a kept page stands against a successor that is not whole or that a power
loss has torn.

A write reserves its runs, stores the blocks, then writes the later runs' records, and
last the head. A removal zeroes the head first, and before the blocks are used again. A
kept page is marked as outgoing before its successor's head is written, and removed only
after a sync of that.

# SHARING

An opener has an id of 48 bits, and open file description locks on one byte each:

[[ *file*
:[ *offset less the id*
:[ *says that it*
|  _vramp-store_
:  2^48
:  is alive, without which its other locks soon cease to count
|  _vramp-store_
:  2 × 2^48
:  has joined
|  _vramp-store_
:  3 × 2^48
:  has the turn, if no other has such a lock
|  _pages_
:  2^48
:  may have writes under way

Only the opener with the turn changes the index or the board. It also zeroes the
reserved records of the dead, clears their holders' bits, and finishes their
replacements. An opener that cannot share locks the whole header.

The board tells openers which slots to read again, and is made anew by the first. From
byte 1536 of _vramp-store_ it has 8 bytes each for a hash of the rest of these fields,
the count of slots posted so far, and their digest; 4 bytes each for the ring's length
and for whether a turn that has written slots has yet to end; and 8 bytes each for the
next serial, the time, and the ids of 32 holders. From byte 2048 it has the ring, with
the numbers of the last slots posted in 4 bytes each: 16384 while the index leaves room
for them in the budget, and otherwise 512.

The digest is the hash of the last number, seeded with the digest before it. An opener
that does not arrive at it by the ring reads the whole index. So does the next turn
after one that did not end, or after damage to the fields, which it then makes anew.

# OTHER VERSIONS

Versions 1 and 2 have no board, and one writer, which locks the whole header. Their
records have 8 bytes each for the key's high and low half, the page's serial, size and
hash, and the run's first block in _pages_. Then come 4 bytes each for the run's first
block within the page, which is 0 in a head, and its count of blocks; and last 8 for a
hash of the record so far. The highest bit of the size says that the page is kept, and
version 1 never sets it.

Version 3 may have such records too, known by that hash. So opening an older store to
write changes only its number.

Only the magic and the version are sure to stay where they are. A library refuses a
newer version than its own.

# SEE ALSO

*vramp*(1), *vramp_store_open*(3), _store.md_
