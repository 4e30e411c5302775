# SPDX-License-Identifier: MIT

pkginclude_HEADERS += \
	lib/include/vramp/backend.h \
	lib/include/vramp/cache.h \
	lib/include/vramp/common.h \
	lib/include/vramp/device.h \
	lib/include/vramp/dma_buf.h \
	lib/include/vramp/file.h \
	lib/include/vramp/group.h \
	lib/include/vramp/lease.h \
	lib/include/vramp/page.h \
	lib/include/vramp/pass.h \
	lib/include/vramp/pool.h \
	lib/include/vramp/replay.h \
	lib/include/vramp/store.h \
	lib/include/vramp/transfer.h \
	lib/include/vramp/written.h \
	lib/include/vramp/vramp.h

noinst_LTLIBRARIES = lib/libinternal.la

include lib/base/local.mk
include lib/policy/local.mk
include lib/core/local.mk
include lib/replay/local.mk
include lib/trace/local.mk
include lib/store/local.mk
include lib/cache/local.mk
include lib/model/local.mk
include lib/plan/local.mk
include lib/program/local.mk

# The objects stand alone as well, for the few suites that test below the public API.
lib_libinternal_la_SOURCES = $(library_sources)
lib_libinternal_la_LIBADD = lib/base/libplain.la $(URING_LIBS) $(JANSSON_LIBS) $(XXHASH_LIBS) \
	$(NUMA_LIBS) $(DRM_LIBS) $(HIREDIS_LIBS) -lm

lib_LTLIBRARIES = lib/libvramp.la
lib_libvramp_la_SOURCES =
lib_libvramp_la_LIBADD = lib/libinternal.la
lib_libvramp_la_LDFLAGS = -version-info $(ABI_VERSION) \
	-Wl,--version-script=$(top_srcdir)/lib/libvramp.map
EXTRA_lib_libvramp_la_DEPENDENCIES = lib/libvramp.map
EXTRA_DIST += lib/libvramp.map

pkgconfigdir = $(libdir)/pkgconfig
nodist_pkgconfig_DATA = lib/vramp.pc
