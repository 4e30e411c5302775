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

# These two are never linked. They name the objects, which the two libraries below take as they are.
EXTRA_LTLIBRARIES = lib/libshared.la lib/libshipped.la
lib_libshared_la_SOURCES = $(library_sources)
lib_libshipped_la_SOURCES = $(checked_sources)
shared_objects = $(lib_libshared_la_OBJECTS) $(lib_base_libplain_la_OBJECTS)
library_objects = $(shared_objects) $(lib_libshipped_la_OBJECTS)
library_libraries = $(URING_LIBS) $(JANSSON_LIBS) $(XXHASH_LIBS) $(NUMA_LIBS) $(DRM_LIBS) \
	$(HIREDIS_LIBS) $(OPENSSL_LIBS) -lm

# For the suites: a static library, in which checked_sources always have VRAMP_CHECKED.
check_LTLIBRARIES += lib/libinternal.la
if CHECKED
lib_libinternal_la_SOURCES =
lib_libinternal_la_DEPENDENCIES = $(library_objects)
else
lib_libinternal_la_SOURCES = $(checked_sources)
lib_libinternal_la_DEPENDENCIES = $(shared_objects)
endif
lib_libinternal_la_CPPFLAGS = $(AM_CPPFLAGS) -DVRAMP_CHECKED
lib_libinternal_la_LIBADD = $(lib_libinternal_la_DEPENDENCIES) $(library_libraries)

lib_LTLIBRARIES = lib/libvramp.la
lib_libvramp_la_SOURCES =
lib_libvramp_la_DEPENDENCIES = $(library_objects) lib/libvramp.map
lib_libvramp_la_LIBADD = $(library_objects) $(library_libraries)
lib_libvramp_la_LDFLAGS = -version-info $(ABI_VERSION) \
	-Wl,--version-script=$(top_srcdir)/lib/libvramp.map
EXTRA_DIST += lib/libvramp.map

pkgconfigdir = $(libdir)/pkgconfig
nodist_pkgconfig_DATA = lib/vramp.pc
