vramp_graph_create(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_graph_create, vramp_graph_close, vramp_graph_add_inputs, vramp_graph_add_node,
vramp_graph_finish, vramp_graph_info, vramp_graph_find, vramp_graph_value,
vramp_graph_sources, vramp_graph_output_storage - operators, aliases and lifetimes

# SYNOPSIS

```
#include <vramp/graph.h>

int vramp_graph_create(struct vramp_graph **graph);
void vramp_graph_close(struct vramp_graph *graph);
int vramp_graph_add_inputs(struct vramp_graph *graph,
    const struct vramp_value *inputs, size_t count,
    size_t value_size);
int vramp_graph_add_node(struct vramp_graph *graph,
    const struct vramp_node *node);
int vramp_graph_finish(struct vramp_graph *graph,
    const char *const *outputs, size_t count);
int vramp_graph_info(const struct vramp_graph *graph,
    struct vramp_graph_info *info);
int vramp_graph_find(const struct vramp_graph *graph,
    const char *name, uint32_t *value);
int vramp_graph_value(const struct vramp_graph *graph, uint32_t value,
    struct vramp_value_info *info);
int vramp_graph_sources(const struct vramp_graph *graph,
    uint32_t value, uint32_t *sources, size_t capacity,
    size_t *count);
int vramp_graph_output_storage(const struct vramp_graph *graph,
    uint32_t *values, size_t capacity, size_t *count);
```

# DESCRIPTION

One thread builds a graph: *vramp_graph_create*(), *vramp_graph_add_inputs*(), then
*vramp_graph_add_node*() for each operator in order of execution, and
*vramp_graph_finish*() to name the outputs. After a failure it can only be given to
*vramp_graph_close*(). Without *VRAMP_NODE_ALIASES_KNOWN*, each output of a node may
alias each input.

A finished graph never changes, and any thread may query it. *vramp_graph_info*() gives
its counts, *vramp_graph_find*() a name's number, and *vramp_graph_value*() a value's
size and lifetime. *vramp_graph_sources*() lists the values whose storage an alias may
share, and *vramp_graph_output_storage*() those that the outputs keep alive.

# ERRORS

*-EEXIST*
	A name is taken.

*-EINVAL*
	The named value or a position is malformed, a number is out of range, or a query came
	before the graph was finished.

*-ENOENT*
	A name is never defined.

*-ELOOP*
	A value is read before it is made.

*-E2BIG*
	A count passes *VRAMP_GRAPH_MAX*.

*-ENOMEM*
	Memory ran out.

# SEE ALSO

*vramp-graph*(5), *vramp*(7), *vramp_plan_create*(3), _planning.md_
