vramp-graph(5)

; SPDX-License-Identifier: MIT

# NAME

vramp-graph - graphs of operators for vramp plan

# DESCRIPTION

A graph file is one JSON object. Unknown fields draw a warning, and a node that has any
must also have _inputs_.

## A graph

*inputs*
	The values that exist at step 0.

*nodes*
	The operators, in order of execution, from step 1.

*outputs*
	The names of the values that are read after the last node.

*backward*
	Optional: a second graph. An input of it that bears a forward value's name is that
	value.

*keep*
	Optional: the names of values to save until the pass ends.

## A value

*name, bytes*
	A distinct name, and a size.

*page*
	Optional, of an input: true, or a page's name, makes it a weight that may stream. Tied
	weights share a name.

*alignment*
	Optional: a power of two up to 2^32.

*colour, color*
	Optional: its memory space. Weights and budgets belong to 0.

## A node

*op*
	Any name. Only "list_pack" and "list_unpack" mean something, and their outputs need no
	size.

*inputs, outputs*
	The names that it reads, and the values that it makes.

*aliases*
	Pairs of an output's and an input's position that may share storage. Without this field,
	every pair may.

*shape_only*
	Optional: the positions of inputs whose bytes it does not read.

# EXAMPLE

```
{"inputs": [{"name": "x", "bytes": 400}],
 "nodes": [{"op": "log", "inputs": ["x"], "aliases": [],
            "outputs": [{"name": "a", "bytes": 400}]},
           {"op": "sum", "inputs": ["a"], "aliases": [],
            "outputs": [{"name": "r", "bytes": 4}]}],
 "outputs": ["r"]}
```

# SEE ALSO

*vramp*(1), *vramp_graph_create*(3), _planning.md_
