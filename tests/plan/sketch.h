/* SPDX-License-Identifier: MIT */
/*
 * Graphs from a line of text: the inputs, the nodes and the outputs, between semicolons.
 *
 *	"x:400 w:1024@7; a:400 = matmul x w; r = slice &a; r"
 *
 * A value is NAME[:BYTES][@PAGE][/COLOUR][%ALIGNMENT]. Before an input, & lets every output alias
 * it and ? marks it as shape-only. An operator that ends in * does not declare its aliases.
 */
#ifndef PLAN_SKETCH_H
#define PLAN_SKETCH_H

#include <vramp/plan.h>

#include "tests/support/test.h"

/* Returns the first error. The graph is the caller's to close either way. */
int sketch_try(const char *text, struct vramp_graph **graph);
struct vramp_graph *sketch(const char *text);

/* `backward` may be NULL. The plan's hold on the graphs is the only one. */
int sketch_plan(const char *forward, const char *backward, struct vramp_plan_options options,
		struct vramp_plan **plan);

/* Weights w0, w1... of pages 1, 2..., each used once in a chain from the input h0 to the output. */
struct vramp_graph *sketch_layers(uint32_t layers, uint64_t weight_bytes,
				  uint64_t activation_bytes);

struct vramp_plan_info info_of(const struct vramp_plan *plan);
struct vramp_placement placement_of(const struct vramp_plan *plan, const char *name);

#endif
