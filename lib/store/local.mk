# SPDX-License-Identifier: MIT

library_sources += \
	lib/store/kind.h \
	lib/store/store.c lib/store/store.h

# A folder
library_sources += \
	lib/store/folder/catalog.c lib/store/folder/catalog.h \
	lib/store/folder/disk.c lib/store/folder/disk.h \
	lib/store/folder/entries.c lib/store/folder/entries.h \
	lib/store/folder/files.c lib/store/folder/files.h \
	lib/store/folder/folder.c lib/store/folder/folder.h \
	lib/store/folder/format.c lib/store/folder/format.h \
	lib/store/folder/inspect.c \
	lib/store/folder/open.c \
	lib/store/folder/runs.c lib/store/folder/runs.h \
	lib/store/folder/shrink.c \
	lib/store/folder/work.c
