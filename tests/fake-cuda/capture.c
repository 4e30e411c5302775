// SPDX-License-Identifier: MIT
/* Captures: which streams are in one, what spoils it, and the nodes that their work becomes. */
#include "tests/fake-cuda/fake.h"

static struct capture *captures;

void capture_begin(CUstream stream, CUstreamCaptureMode mode)
{
	struct capture *capture = must_allocate(1, sizeof(*capture));

	*capture = (struct capture){ .id = captures ? captures->id + 1 : 1,
				     .status = CU_STREAM_CAPTURE_STATUS_ACTIVE,
				     .mode = mode,
				     .thread = pthread_self(),
				     .origin = stream,
				     .graph = must_allocate(1, sizeof(*capture->graph)),
				     .next = captures };
	captures = capture;
	capture->graph->lanes = 1;
	stream->capture = capture;
	stream->lane = stream->tip = 0;
	graph_add(capture->graph, (struct node){ .kind = NODE_EDGES });
}

CUresult capture_spoil(struct capture *capture, CUresult error)
{
	if (capture && capture->status)
		capture->status = CU_STREAM_CAPTURE_STATUS_INVALIDATED;
	return error;
}

static bool forbids_this_thread(const struct capture *capture)
{
	if (pthread_equal(capture->thread, pthread_self()))
		return capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED;
	return capture->mode == CU_STREAM_CAPTURE_MODE_GLOBAL &&
	       this_thread.mode == CU_STREAM_CAPTURE_MODE_GLOBAL;
}

bool captures_spoil(CUcontext context)
{
	bool any = false;

	if (!context && this_thread.mode == CU_STREAM_CAPTURE_MODE_RELAXED)
		return false;
	for (CUstream stream = fake.streams; stream; stream = stream->next) {
		if (stream->capture &&
		    (context ? stream->context == context : forbids_this_thread(stream->capture))) {
			capture_spoil(stream->capture, CUDA_SUCCESS);
			any = true;
		}
	}
	return any;
}

void capture_add(CUstream stream, struct node node)
{
	node.lane = stream->lane;
	node.after[0] = stream->tip;
	stream->tip = graph_add(stream->capture->graph, node);
}

CUresult capture_follow(CUstream stream, struct capture *capture, size_t tip)
{
	if (!capture)
		return capture_spoil(stream->capture, CUDA_ERROR_STREAM_CAPTURE_ISOLATION);
	if (!capture->status)
		return capture_spoil(stream->capture, CUDA_ERROR_CAPTURED_EVENT);
	if (stream == stream->context->legacy)
		return capture_spoil(capture, CUDA_ERROR_STREAM_CAPTURE_IMPLICIT);
	if (stream->capture && stream->capture != capture) {
		capture_spoil(stream->capture, CUDA_SUCCESS);
		return capture_spoil(capture, CUDA_ERROR_STREAM_CAPTURE_MERGE);
	}
	if (capture->status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
		return CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
	if (!stream->capture) {
		stream->capture = capture;
		stream->lane = capture->graph->lanes++;
		stream->tip = 0;
	}
	capture->calls++;
	capture_add(stream, (struct node){ .kind = NODE_EDGES, .after[1] = tip });
	return CUDA_SUCCESS;
}

/* Whether the stream that began it follows all of its work. */
static bool is_joined(const struct capture *capture)
{
	const struct CUgraph_st *graph = capture->graph;
	bool *followed = must_allocate(graph->count, sizeof(*followed)), joined = true;

	followed[capture->origin->tip] = true;
	for (size_t i = graph->count; i--;) {
		const struct node *node = &graph->nodes[i];

		if (followed[i])
			followed[node->after[0]] = followed[node->after[1]] = true;
		else if (node->kind != NODE_EDGES)
			joined = false;
	}
	free(followed);
	return joined;
}

CUresult capture_end(struct capture *capture, CUgraph *graph)
{
	CUresult error = CUDA_SUCCESS;

	if (capture->status != CU_STREAM_CAPTURE_STATUS_ACTIVE)
		error = CUDA_ERROR_STREAM_CAPTURE_INVALIDATED;
	else if (!is_joined(capture))
		error = CUDA_ERROR_STREAM_CAPTURE_UNJOINED;
	for (CUstream stream = fake.streams; stream; stream = stream->next) {
		if (stream->capture == capture)
			stream->capture = NULL;
	}
	if (graph && !error)
		*graph = capture->graph;
	else
		graph_free(capture->graph);
	capture->graph = NULL;
	capture->status = CU_STREAM_CAPTURE_STATUS_NONE;
	return error;
}

CUresult cuStreamBeginCapture(CUstream stream, CUstreamCaptureMode mode)
{
	ENTER("cuStreamBeginCapture", CONTEXT);
	if (mode > CU_STREAM_CAPTURE_MODE_RELAXED)
		return CUDA_ERROR_INVALID_VALUE;
	if (stream <= CU_STREAM_LEGACY)
		return CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED;
	if (stream_of(stream)->capture)
		return CUDA_ERROR_ILLEGAL_STATE;
	capture_begin(stream_of(stream), mode);
	return CUDA_SUCCESS;
}

CUresult cuStreamEndCapture(CUstream stream, CUgraph *graph)
{
	struct capture *capture;
	CUresult error;

	ENTER("cuStreamEndCapture", CONTEXT | ACTS_ANYWAY);
	capture = stream_of(stream)->capture;
	*graph = NULL;
	if (!capture)
		return call.error ?: CUDA_ERROR_ILLEGAL_STATE;
	if (capture->origin != stream_of(stream))
		return capture_spoil(capture, CUDA_ERROR_STREAM_CAPTURE_UNMATCHED);
	if (capture->mode != CU_STREAM_CAPTURE_MODE_RELAXED &&
	    !pthread_equal(capture->thread, pthread_self()))
		return CUDA_ERROR_STREAM_CAPTURE_WRONG_THREAD;
	error = capture_end(capture, call.error ? NULL : graph);
	fake.stats.resources += !!*graph;
	return call.error ?: error;
}
