vramp-buffers(5)

; SPDX-License-Identifier: MIT

# NAME

vramp-buffers - tables of buffers for vramp plan

# DESCRIPTION

A table of buffers is CSV in MiniMalloc's format: a header, and then up to a million
rows, one a buffer. Columns come in any order. _hint_ is ignored, and so, with a
warning, is any unknown column. Semicolons, tabs, vertical bars or spaces may separate
them, and names may be spelled as words, such as "Buffer ID".

*id, buffer, buffer_id*
	A name that no other row has.

*lower, start, begin*
	The first time at which the buffer is live.

*upper*
	The first time at which it is not.

*end*
	In place of _upper_: the last time at which it is live. The ends of gaps are then
	inclusive too.

*size*
	Its bytes.

*alignment*
	Optional: its offset is a multiple of this.

*offset*
	Optional: a filled cell fixes the buffer there. _vramp plan_ writes this column, so
	planning its output checks it.

*gaps*
	Optional, separated by spaces: "2-5" frees the buffer's room from time 2 until 5, and
	"7-9@0:64" all of it but bytes 0 to 63.

*colour, color*
	Optional: the number of its memory space, each of which is packed apart.

# EXAMPLE

```
id,lower,upper,size
a,0,2,100
b,1,3,80
c,2,4,100
```

# SEE ALSO

*vramp*(1), *vramp_pack*(3), _planning.md_
