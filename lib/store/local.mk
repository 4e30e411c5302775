# SPDX-License-Identifier: MIT

library_sources += \
	lib/store/kind.h \
	lib/store/store.c lib/store/store.h
