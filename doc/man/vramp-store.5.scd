vramp-store(5)

; SPDX-License-Identifier: MIT

# NAME

vramp-store - the folder in which a cache stores written pages

# DESCRIPTION

A store is a folder of three files, with one writer at a time. This is version 2 of the
format. Numbers are little-endian, hashes are XXH3-64, and the fields below follow each
other with no padding.

*vramp-store*
	The header, on which the writer holds an open file description lock. It has 12 bytes
	of magic, "vramp store" and a newline, and a version of 4 bytes. Then come 8 bytes
	each: a hash of the rest of the file, the budget, a hash of the writer's boot id or
	0 after a close, and the serial below which pages have been through a power loss,
	which another boot's id betrays. After 16 zero bytes, the rest is the namespace.

*pages*
	Blocks of 4096 bytes. The bytes after a page's end mean nothing, and a removed
	page's stay until they are overwritten.

*index*
	Slots of 64 bytes in no order, each all zero or the record of one run of a page's
	blocks. A record has 8 bytes each for the key's high and low half, the page's
	serial, size and hash, and the run's first block in _pages_. Then come 4 bytes each
	for the run's first block within the page and its count of blocks, and last 8 for a
	hash of the record so far. The highest bit of the size says that the page is kept, and
	counts in the head alone.

A page's hash is seeded with the hash of its key and size, 24 bytes. Its serial counts
writes. The page exists if it has a head, a record that starts at its block 0, and the
records with that serial and hash cover it. Of two pages with one key or block the
higher serial stands, but a kept page stands against a successor that is not whole or
that a power loss has torn.

A write stores the blocks, then the other records, then the head. A removal zeroes the
head before the blocks are used again. A kept page is removed only after a sync of its
successor. Slots are reused in place, so the index never has
more of them than the budget has blocks, and needs no compaction.

Version 1 is the same with no kept page. Opening it to write changes only the number.

Only the magic and the version are sure to stay where they are. A library refuses a
newer version than its own.

# SEE ALSO

*vramp*(1), *vramp_store_open*(3), _store.md_
