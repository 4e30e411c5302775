/* SPDX-License-Identifier: MIT */
/* The whole of libvramp. common.h states the conventions that every call follows. */
#ifndef VRAMP_VRAMP_H
#define VRAMP_VRAMP_H

#include <vramp/backend.h>
#include <vramp/cache.h>
#include <vramp/common.h>
#include <vramp/device.h>
#include <vramp/dma_buf.h>
#include <vramp/file.h>
#include <vramp/graph.h>
#include <vramp/group.h>
#include <vramp/lease.h>
#include <vramp/model.h>
#include <vramp/packing.h>
#include <vramp/page.h>
#include <vramp/pass.h>
#include <vramp/peak.h>
#include <vramp/plan.h>
#include <vramp/pool.h>
#include <vramp/program.h>
#include <vramp/replay.h>
#include <vramp/status.h>
#include <vramp/store.h>
#include <vramp/trace.h>
#include <vramp/transfer.h>
#include <vramp/written.h>

#endif
