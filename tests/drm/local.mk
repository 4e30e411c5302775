# SPDX-License-Identifier: MIT

# guest.sh runs these on a real kernel. Elsewhere, `export` has the host and the fake driver.
drm_suites = tests/drm/arena tests/drm/export tests/drm/import

if HAVE_CMOCKA
check_PROGRAMS += $(drm_suites)
TESTS += tests/drm/export tests/drm/guest.sh
conformance_suites += tests/drm/export
fake_cuda_suites += tests/drm/export
endif

EXTRA_DIST += tests/drm/cases.sh tests/drm/guest.sh tests/drm/init.sh

tests_drm_arena_SOURCES = tests/drm/arena.c tests/drm/descriptors.h
tests_drm_arena_LDADD = $(cache_libraries)
tests_drm_arena_LDFLAGS = -Wl,--wrap=dma_buf_begin,--wrap=dma_buf_end
tests_drm_export_LDADD = $(cache_libraries)
tests_drm_import_LDADD = $(cache_libraries)
