# SPDX-License-Identifier: MIT

library_sources += \
	lib/cache/admit/learn.c lib/cache/admit/learn.h \
	lib/cache/api/pass.c \
	lib/cache/budget.c \
	lib/cache/cache.c lib/cache/cache.h \
	lib/cache/deadline.c lib/cache/deadline.h \
	lib/cache/delivery.c lib/cache/delivery.h \
	lib/cache/explain.c \
	lib/cache/export.c \
	lib/cache/fence.c \
	lib/cache/group.c lib/cache/group.h \
	lib/cache/lease.c lib/cache/lease.h \
	lib/cache/load.c lib/cache/load.h \
	lib/cache/move.c lib/cache/move.h \
	lib/cache/order.c lib/cache/order.h \
	lib/cache/page.c lib/cache/page.h \
	lib/cache/pin.c lib/cache/pin.h \
	lib/cache/pool.c lib/cache/pool.h \
	lib/cache/publisher.c lib/cache/publisher.h \
	lib/cache/recorder.c lib/cache/recorder.h \
	lib/cache/request.c lib/cache/request.h \
	lib/cache/reservation.c lib/cache/reservation.h \
	lib/cache/residency.c \
	lib/cache/source.c lib/cache/source.h \
	lib/cache/stats.c \
	lib/cache/workspace.c lib/cache/workspace.h

library_sources += \
	lib/cache/written/access.c \
	lib/cache/written/carry.c \
	lib/cache/written/clean.c \
	lib/cache/written/courier.c lib/cache/written/courier.h \
	lib/cache/written/fetch.c \
	lib/cache/written/flush.c \
	lib/cache/written/import.c \
	lib/cache/written/loss.c \
	lib/cache/written/record.c \
	lib/cache/written/removal.c \
	lib/cache/written/storage.c lib/cache/written/storage.h \
	lib/cache/written/submit.c \
	lib/cache/written/ticket.c lib/cache/written/ticket.h \
	lib/cache/written/written.h
