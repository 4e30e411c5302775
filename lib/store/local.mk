# SPDX-License-Identifier: MIT

library_sources += \
	lib/store/checksum.h \
	lib/store/kind.h \
	lib/store/store.c lib/store/store.h

# A folder
library_sources += \
	lib/store/folder/board.c lib/store/folder/board.h \
	lib/store/folder/catalog.c lib/store/folder/catalog.h \
	lib/store/folder/change.c \
	lib/store/folder/disk.c lib/store/folder/disk.h \
	lib/store/folder/entries.c lib/store/folder/entries.h \
	lib/store/folder/files.c lib/store/folder/files.h \
	lib/store/folder/folder.c lib/store/folder/folder.h \
	lib/store/folder/format.c lib/store/folder/format.h \
	lib/store/folder/holes.c lib/store/folder/holes.h \
	lib/store/folder/inspect.c \
	lib/store/folder/lock.c \
	lib/store/folder/open.c \
	lib/store/folder/rank.c lib/store/folder/rank.h \
	lib/store/folder/repair.c \
	lib/store/folder/room.c \
	lib/store/folder/shrink.c \
	lib/store/folder/victims.c lib/store/folder/victims.h \
	lib/store/folder/view.c lib/store/folder/view.h \
	lib/store/folder/work.c \
	lib/store/folder/write.c

# Redis or Valkey
if HAVE_HIREDIS
library_sources += \
	lib/store/redis/addresses.c lib/store/redis/addresses.h \
	lib/store/redis/cluster.c lib/store/redis/cluster.h \
	lib/store/redis/connection.c lib/store/redis/connection.h \
	lib/store/redis/exchange.c lib/store/redis/exchange.h \
	lib/store/redis/format.c lib/store/redis/format.h \
	lib/store/redis/greeting.c lib/store/redis/greeting.h \
	lib/store/redis/job.c lib/store/redis/job.h \
	lib/store/redis/node.c lib/store/redis/node.h \
	lib/store/redis/pace.c lib/store/redis/pace.h \
	lib/store/redis/redis.c \
	lib/store/redis/sweep.c lib/store/redis/sweep.h \
	lib/store/redis/tls.c lib/store/redis/tls.h \
	lib/store/redis/url.c lib/store/redis/url.h \
	lib/store/redis/wire.c lib/store/redis/wire.h
endif
