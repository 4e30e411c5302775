# SPDX-License-Identifier: MIT

checked_sources += \
	lib/cache/api/api.h \
	lib/cache/api/cache.c \
	lib/cache/api/call.c \
	lib/cache/api/dma_buf.c \
	lib/cache/api/group.c \
	lib/cache/api/lease.c \
	lib/cache/api/order.c \
	lib/cache/api/page.c \
	lib/cache/api/pinned.c lib/cache/api/pinned.h \
	lib/cache/api/pool.c \
	lib/cache/api/reset.c \
	lib/cache/api/residency.c \
	lib/cache/api/share.c \
	lib/cache/api/ticket.c \
	lib/cache/api/transfer.c \
	lib/cache/api/workspace.c lib/cache/api/workspace.h

checked_sources += \
	lib/cache/admit/admit.h \
	lib/cache/admit/budget.c \
	lib/cache/admit/exchange.c \
	lib/cache/admit/finish.c \
	lib/cache/admit/follow.c \
	lib/cache/admit/guests.c \
	lib/cache/admit/learn.c \
	lib/cache/admit/lease.c \
	lib/cache/admit/load.c \
	lib/cache/admit/order.c \
	lib/cache/admit/page.c \
	lib/cache/admit/phase.c \
	lib/cache/admit/reads.c \
	lib/cache/admit/request.c \
	lib/cache/admit/staging.c \
	lib/cache/admit/thread.c \
	lib/cache/admit/wait.c \
	lib/cache/admit/weight.c

checked_sources += \
	lib/cache/admit/written/access.c \
	lib/cache/admit/written/chain.c \
	lib/cache/admit/written/clean.c \
	lib/cache/admit/written/flush.c \
	lib/cache/admit/written/get.c \
	lib/cache/admit/written/hold.c \
	lib/cache/admit/written/host.c \
	lib/cache/admit/written/items.c \
	lib/cache/admit/written/put.c \
	lib/cache/admit/written/removal.c \
	lib/cache/admit/written/storage.c \
	lib/cache/admit/written/ticket.c \
	lib/cache/admit/written/written.h

checked_sources += \
	lib/cache/transfer/copy.c \
	lib/cache/transfer/fence.c \
	lib/cache/transfer/move.c \
	lib/cache/transfer/transfer.c lib/cache/transfer/transfer.h

checked_sources += \
	lib/cache/state/cache.h \
	lib/cache/state/fence.h \
	lib/cache/state/flush.c \
	lib/cache/state/group.c lib/cache/state/group.h \
	lib/cache/state/lease.c lib/cache/state/lease.h \
	lib/cache/state/link.c lib/cache/state/link.h \
	lib/cache/state/order.h \
	lib/cache/state/page.c lib/cache/state/page.h \
	lib/cache/state/phase.h \
	lib/cache/state/pin.c lib/cache/state/pin.h \
	lib/cache/state/pool.c lib/cache/state/pool.h \
	lib/cache/state/request.h \
	lib/cache/state/source.c lib/cache/state/source.h \
	lib/cache/state/store.h \
	lib/cache/state/ticket.h \
	lib/cache/state/workspace.h \
	lib/cache/state/written.c lib/cache/state/written.h

checked_sources += \
	lib/cache/observe/check.c \
	lib/cache/observe/explain.c \
	lib/cache/observe/observe.h \
	lib/cache/observe/publisher.c \
	lib/cache/observe/recorder.c \
	lib/cache/observe/stats.c
