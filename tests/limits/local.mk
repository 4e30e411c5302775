# SPDX-License-Identifier: MIT

TESTS += tests/limits/refusals.sh
EXTRA_DIST += tests/limits/refusals.sh tests/limits/growth.sh tests/limits/shapes.py

if HAVE_CMOCKA
check_PROGRAMS += tests/limits/memory
TESTS += tests/limits/memory
endif

tests_limits_memory_LDADD = $(cache_libraries)
