// SPDX-License-Identifier: MIT
/* Beginning and ending captures, and their graphs: chains of kernels. */
#include "tests/fake-cuda/fake.h"

struct CUgraph_st {
	struct launch *launches;
};

struct CUgraphExec_st {
	struct launch *launches;
};

void capture_begin(CUstream stream)
{
	stream->capture = CU_STREAM_CAPTURE_STATUS_ACTIVE;
	stream->capturer = pthread_self();
	stream->captured_work = 0;
	fake.captures++;
}

void capture_add(CUstream stream, struct launch *launch)
{
	struct launch **link = &stream->captured_launches;

	while (*link)
		link = &(*link)->next;
	*link = launch;
}

static struct launch *copy_chain(const struct launch *launch)
{
	struct launch *first = NULL;

	for (struct launch **link = &first; launch; launch = launch->next, link = &(*link)->next)
		*link = launch_copy(launch, launch->argument);
	return first;
}

static void free_chain(struct launch *launch)
{
	while (launch) {
		struct launch *next = launch->next;

		free(launch);
		launch = next;
	}
}

static size_t count_chain(const struct launch *launch)
{
	size_t count = 0;

	for (; launch; launch = launch->next)
		count++;
	return count;
}

void capture_end(CUstream stream)
{
	free_chain(stream->captured_launches);
	stream->captured_launches = NULL;
	stream->capture = CU_STREAM_CAPTURE_STATUS_NONE;
	fake.captures--;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
	ENTER("cuStreamBeginCapture", CONTEXT);
	if (mode != CU_STREAM_CAPTURE_MODE_GLOBAL)
		violation("only captures in the global mode are modelled");
	if (stream <= CU_STREAM_LEGACY)
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	if (stream_of(stream)->capture)
		return CUDA_ERROR_ILLEGAL_STATE;
	capture_begin(stream_of(stream));
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
	ENTER("cuStreamEndCapture", CONTEXT);
	stream = stream_of(stream);
	*graph = NULL;
	if (!stream->capture)
		return CUDA_ERROR_ILLEGAL_STATE;
	if (!pthread_equal(stream->capturer, pthread_self()))
		return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
	if (stream->capture == CU_STREAM_CAPTURE_STATUS_ACTIVE) {
		if (stream->captured_work != count_chain(stream->captured_launches))
			violation("a graph holds something other than kernels");
		*graph = must_allocate(1, sizeof(**graph));
		(*graph)->launches = copy_chain(stream->captured_launches);
		fake.stats.resources++;
	}
	capture_end(stream);
	return *graph ? CUDA_SUCCESS : CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
}

CUresult cuGraphGetNodes(CUgraph graph, CUgraphNode *nodes, size_t *count)
{
	ENTER("cuGraphGetNodes", 0);
	if (nodes)
		violation("a graph's nodes can only be counted");
	*count = count_chain(graph->launches);
	return CUDA_SUCCESS;
}

CUresult cuGraphDestroy(CUgraph graph)
{
	ENTER("cuGraphDestroy", ACTS_ANYWAY);
	free_chain(graph->launches);
	free(graph);
	fake.stats.resources--;
	return call.error;
}

CUresult cuGraphInstantiateWithFlags(CUgraphExec *executable, CUgraph graph,
				     unsigned long long flags)
{
	ENTER("cuGraphInstantiateWithFlags", CONTEXT);
	if (flags)
		violation("no flag of a graph is modelled");
	*executable = must_allocate(1, sizeof(**executable));
	(*executable)->launches = copy_chain(graph->launches);
	fake.stats.resources++;
	return CUDA_SUCCESS;
}

CUresult cuGraphLaunch(CUgraphExec executable, CUstream stream)
{
	CUresult error;

	ENTER("cuGraphLaunch", CONTEXT | QUEUES);
	stream = stream_for_work(stream, &error);
	if (!stream)
		return error ?: CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	for (const struct launch *launch = executable->launches; launch; launch = launch->next)
		launch_submit(stream, launch_copy(launch, launch->argument));
	return CUDA_SUCCESS;
}

CUresult cuGraphExecDestroy(CUgraphExec executable)
{
	ENTER("cuGraphExecDestroy", ACTS_ANYWAY);
	free_chain(executable->launches);
	free(executable);
	fake.stats.resources--;
	return call.error;
}
