# SPDX-License-Identifier: MIT

# Devices
library_sources += \
	drv/backend.c drv/backend.h \
	drv/copier.c drv/copier.h \
	drv/copy.c \
	drv/cuda/presence.c drv/cuda/presence.h \
	drv/device.c drv/device.h drv/device-private.h \
	drv/dma_buf.c drv/dma_buf.h \
	drv/event.c \
	drv/host/dma.c \
	drv/host/host.c drv/host/host.h \
	drv/host/queue.c drv/host/queue.h \
	drv/copy_stream.c drv/copy_stream.h \
	drv/peer.c \
	drv/pinned.c \
	drv/region.c drv/region.h \
	drv/scatter.c \
	drv/chunks.c drv/chunks.h \
	drv/side_stream.c drv/side_stream.h \
	drv/stall_meter.c drv/stall_meter.h \
	drv/mapping.c drv/mapping.h \
	drv/stream.c
if HAVE_CUDA
library_sources += \
	drv/cuda/context.h \
	drv/cuda/device.c \
	drv/cuda/driver.c drv/cuda/driver.h \
	drv/cuda/memory.c \
	drv/cuda/scatter.c drv/cuda/scatter_kernel.h \
	drv/cuda/work.c
embeds_ptx = drv/cuda/scatter.lo
$(embeds_ptx): $(srcdir)/drv/cuda/scatter_kernel.ptx
# Link-time optimisation would assemble it where the PTX cannot be found.
$(embeds_ptx): CFLAGS += -fno-lto
else
library_sources += drv/cuda/absent.c
endif
EXTRA_DIST += drv/cuda/scatter_kernel.cu drv/cuda/scatter_kernel.ptx
if HAVE_DRM
library_sources += \
	drv/drm/buffer.c \
	drv/drm/copy.c \
	drv/drm/device.c \
	drv/drm/drm.h \
	drv/drm/memory.c \
	drv/drm/node.c
else
library_sources += drv/drm/absent.c
endif

# Vendors' back ends
library_sources += drv/vendor/forward.c drv/vendor/open.c drv/vendor/vendor.h

# Files and the transfer pipeline
library_sources += \
	drv/thread_pool.c drv/thread_pool.h \
	drv/fallback.c drv/fallback.h \
	drv/file.c drv/file.h \
	drv/scratch_file.c \
	drv/version.c \
	drv/watch.c drv/watch.h \
	drv/flow.c \
	drv/io_probe.c \
	drv/job.h \
	drv/link_window.c drv/link_window.h \
	drv/mover.c drv/mover.h \
	drv/page_cache.c drv/page_cache.h \
	drv/piece.c drv/piece.h \
	drv/pipeline.c drv/pipeline.h drv/pipeline-private.h \
	drv/reader.c drv/reader.h drv/reader_backend.h drv/reader_threads.c drv/reader_uring.c \
	drv/staging.c drv/staging.h \
	drv/worker.c
