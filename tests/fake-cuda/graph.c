// SPDX-License-Identifier: MIT
/*
 * Graphs, and launching them. Each stream that was captured is a stream again, and the edges are
 * waits. Unless the link is real, the nodes also run one at a time, in an order that only the edges
 * constrain: a graph's launches take turns at three, of which the first two find an edge that is
 * missing between the stream that began the capture and another.
 */
#include "tests/fake-cuda/fake.h"
#include "tests/support/random.h"

enum turn {
	FORKS_LAST,
	FORKS_FIRST,
	AT_RANDOM,
	TURNS
};

struct CUgraphExec_st {
	CUgraph graph;
	CUstream *lanes; /* the first is the stream of a launch */
	struct mark last_launch;
	uint64_t launches;
};

size_t graph_add(CUgraph graph, struct node node)
{
	if (!graph->count || is_power_of_two(graph->count)) {
		graph->nodes =
			reallocarray(graph->nodes, max_u64(2 * graph->count, 1), sizeof(node));
		if (!graph->nodes)
			violation("out of memory");
	}
	graph->nodes[graph->count] = node;
	return graph->count++;
}

void graph_free(CUgraph graph)
{
	if (graph->executables--)
		return;
	for (size_t i = 0; i < graph->count; i++)
		free(graph->nodes[i].owned);
	free(graph->nodes);
	free(graph);
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
	ENTER("cuGraphGetNodes", 0);
	if (nodes)
		violation("a graph's nodes can only be counted");
	*count = 0;
	for (size_t i = 0; i < graph->count; i++)
		*count += graph->nodes[i].kind != NODE_EDGES;
	return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
	ENTER("cuGraphDestroy", ACTS_ANYWAY);
	graph_free(graph);
	fake.stats.resources--;
	return call.error;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *result, CUgraph graph, unsigned long long flags)
{
	CUgraphExec executable;

	ENTER("cuGraphInstantiateWithFlags", CONTEXT);
	if (flags)
		violation("no flag of a graph is modelled");
	executable = *result = must_allocate(1, sizeof(*executable));
	executable->graph = graph;
	executable->lanes = (CUstream *)must_allocate(graph->lanes, sizeof(CUstream));
	for (size_t i = 1; i < graph->lanes; i++)
		executable->lanes[i] = stream_new(false);
	graph->executables++;
	fake.stats.resources++;
	return CUDA_SUCCESS;
}

/* The node of another stream that this one follows, or the beginning. */
static size_t awaited(const struct node *node)
{
	return fake.config.lost_edges == (node->lane ? 1 : 2) ? 0 : node->after[1];
}

/* Of the nodes whose edges allow it. `ends` has no stream for those that are yet to be queued. */
static size_t choose(CUgraph graph, const struct mark *ends, enum turn turn)
{
	uint64_t best = 0;
	size_t chosen = 0;

	for (size_t i = 1; i < graph->count; i++) {
		const struct node *node = &graph->nodes[i];
		uint64_t rank;

		if (ends[i].stream || !ends[node->after[0]].stream || !ends[awaited(node)].stream)
			continue;
		if (node->kind == NODE_EDGES)
			return i;
		rank = turn == AT_RANDOM ? random_next(&fake.random)
					 : !node->lane == (turn == FORKS_LAST);
		if (rank >= best) {
			best = rank;
			chosen = i;
		}
	}
	return chosen;
}

static void submit(CUstream stream, const struct node *node)
{
	const struct launch *launch = node->owned;

	if (node->kind == NODE_KERNEL)
		launch_submit(stream, launch_copy(launch, launch->argument));
	else if (node->kind == NODE_COPY)
		copy_replay(stream, node->owned);
	else if (node->kind == NODE_CALL)
		stream_call(stream, node->function, node->argument);
	else if (node->kind == NODE_COMPUTE)
		engine_compute(stream, node->ns);
}

static void follow(CUstream stream, struct mark mark)
{
	if (mark.stream != stream)
		engine_follow(stream, mark);
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream handle)
{
	CUgraph graph = executable->graph;
	struct mark *ends, previous;
	CUstream stream;
	CUresult error;
	enum turn turn;

	ENTER("cuGraphLaunch", CONTEXT | QUEUES);
	stream = executable->lanes[0] = stream_for_work(handle, &error);
	if (!stream)
		return error ?: CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	turn = executable->launches++ % TURNS;
	follow(stream, executable->last_launch);
	ends = must_allocate(graph->count, sizeof(*ends));
	ends[0] = previous = mark_of(stream);
	for (size_t i; (i = choose(graph, ends, turn));) {
		const struct node *node = &graph->nodes[i];
		CUstream lane = executable->lanes[node->lane];

		follow(lane, ends[node->after[0]]);
		follow(lane, ends[awaited(node)]);
		/* With no time, since the model's clock is to go by the edges alone. */
		if (node->kind != NODE_EDGES && !fake.config.real_link)
			follow(lane, (struct mark){ previous.stream, previous.number, 0 });
		submit(lane, node);
		ends[i] = mark_of(lane);
		previous = node->kind == NODE_EDGES ? previous : ends[i];
	}
	for (size_t i = 1; i < graph->lanes; i++)
		follow(stream, mark_of(executable->lanes[i]));
	executable->last_launch = mark_of(stream);
	free(ends);
	return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
	ENTER("cuGraphExecDestroy", ACTS_ANYWAY);
	for (size_t i = 1; i < executable->graph->lanes; i++)
		stream_retire(executable->lanes[i]);
	graph_free(executable->graph);
	free((void *)executable->lanes);
	free(executable);
	fake.stats.resources--;
	return call.error;
}
