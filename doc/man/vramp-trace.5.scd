vramp-trace(5)

# NAME

vramp-trace - the file in which a vramp cache records its events

# DESCRIPTION

A cache records when the _trace_ field of its options, or *VRAMP_TRACE* in the
environment, names a file. *vramp_trace_open*(3) reads it; this page describes version 1, for those who write a reader of their
own.

Truncating the file while it is in use ends the recording, with the error ESTALE if the
header remains. Renaming or deleting it changes nothing.

The file is a header of 4096 bytes, then blocks of equal size. A whole recording
appends blocks. A ring has a fixed number, and block _n_, counted from 1, lies in
place (_n_ - 1) mod _ring_blocks_. Closing the cache trims the unused end of a
file that has not wrapped.

Integers are unsigned and little-endian. Times are nanoseconds since the cache
opened, on the monotonic clock. Names are bytes in no particular encoding.

# HEADER

[[ *Offset*
:[ *Bytes*
:[ *Field*
|  0
:  8
:  magic: the byte 0x89, "VRAMPT" and a newline
|  8
:  4
:  version; a reader refuses one above its own
|  12
:  4
:  pid, in the writer's namespace
|  16
:  8
:  block_bytes, a multiple of 32
|  24
:  8
:  ring_blocks, or 0 for a whole recording
|  32
:  8
:  when the cache opened, in nanoseconds since 1970
|  40
:  8
:  the policy's seed
|  48
:  4
:  the policy's spared_pages
|  52
:  4
:  page_ids: every page's id is below this
|  56
:  8
:  blocks begun so far
|  64
:  8
:  events lost after the file stopped growing
|  72
:  4
:  the errno that stopped it, or 0
|  76
:  4
:  1 once the cache has closed
|  80
:  64
:  the cache's name, ending in NUL
|  144
:  64
:  the device's name
|  208
:  32
:  the policy's name

# BLOCKS

A block starts with four fields of 8 bytes: its _number_; the bytes _used_, these
32 included; the count of events in all earlier blocks; and a reserved one.
Records of 32 bytes follow, up to _used_.

The writer raises _used_ after writing records, so a file is valid whenever the
writer dies. It sets _number_ to 0 before it reuses a ring's block. To read beside
a running writer, read _number_ and _used_, copy the block, and check that _number_
is unchanged.

# RECORDS

[[ *Offset*
:[ *Bytes*
:[ *Field*
|  0
:  1
:  kind
|  1
:  1
:  bit 0: the tier, 0 for the device and 1 for the host; bits 1 to 7: flags
|  2
:  1
:  reason, or 0
|  3
:  1
:  the owner's slot, or 0 for none
|  4
:  4
:  the page's id, or 0xffffffff for none
|  8
:  8
:  time; of a duration, its end
|  16
:  8
:  _a_
|  24
:  8
:  _b_

## Events

[[ *Kind*
:[ *Name*
:[ *a*
:[ *b*
|  1, 2
:  hit, miss
:  address
:  -
|  3, 4
:  place, evict
:  address
:  the tier's resident bytes afterwards
|  5
:  move
:  new address
:  old address
|  6 to 9
:  read, upload, write-back, fetch
:  bytes
:  duration
|  10 to 12
:  store, put, get
:  bytes
:  -
|  13
:  lease
:  its number
:  bytes
|  14
:  release
:  its number
:  duration
|  15, 16
:  pin, unpin
:  address
:  -
|  17
:  wait
:  -
:  -
|  18
:  stall
:  -
:  duration
|  19
:  failure
:  errno
:  -
|  20
:  budget
:  bytes; all ones for no limit
:  the tier's resident bytes
|  21
:  fallback
:  one bit of enum vramp_fallback
:  -
|  22
:  forget
:  -
:  -

The reasons for an eviction are 1 room, 2 streaming, 3 group, 4 budget, 5 pool,
6 clear, 7 forget and 8 unfilled. Those for a wait or a stall are 1 room, 9 turn,
10 writer, 11 load and 12 upload.

The flags are, from bit 1: the place is inside a pool's room, and so is not
counted as resident again; the record restates something earlier; the miss was
prefetched; the lease writes.

## Notes

A page or an owner is described before the first event that names it. In a
description, _a_ counts the bytes that follow the record, which are padded to a
multiple of 32.

*128*, a page
	Six fields of 8 bytes come first: the
	key's high and low halves; the page's bytes; what it takes on the device
	and on the host; and 0 for a page, 1 for a pool's room or 2 for a
	program's arena. The rest is the label, cut at 255 bytes. Ids are reused:
	_b_ is 1 if the id now stands for a new page, and 0 if it is described
	again.

*129*, an owner
	The name that the record's slot stands for from here on.

*130*, a reminder
	The page is resident in the tier, at the address _a_. Nothing follows.

# RINGS

Each block of a ring can be read without those before it. It describes its pages
and owners anew. Unless it is the first, it opens by restating both budgets and
the fallbacks, and by reminders, which take up to a quarter of it and go round
the resident pages from block to block. A ring that is too small to get round
them all still gives their total, in the restated budget.

# ENVIRONMENT

*VRAMP_TRACE*
	A file, or a folder to make _NAME-PID.trace_ in. Nothing is overwritten:
	where the name is taken, .1, .2 and so on is added to it.

*VRAMP_TRACE_RING*
	The size of the file, from 64K to 16G, which makes it a ring.

Set-user-ID programs ignore both.

# SEE ALSO

*vramp*(1), *vramp*(7)
