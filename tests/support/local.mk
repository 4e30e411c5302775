# SPDX-License-Identifier: MIT

# A suite links this beside lib/libvramp.la or lib/libinternal.la, and $(CMOCKA_LIBS).
if HAVE_CMOCKA
check_LTLIBRARIES += tests/support/libsupport.la
endif
tests_support_libsupport_la_SOURCES = \
	tests/support/device.c tests/support/device.h \
	tests/support/random.h \
	tests/support/refuse.c tests/support/refuse.h \
	tests/support/test.h

EXTRA_DIST += tests/support/on-fake-cuda.sh

# Runs a command as Docker's default profile would: without-uring COMMAND [ARGUMENT...]
check_PROGRAMS += tests/support/without-uring
tests_support_without_uring_SOURCES = tests/support/without-uring.c tests/support/refuse.c
# Flags of its own give it its own refuse.o, apart from the library's.
tests_support_without_uring_CFLAGS = $(AM_CFLAGS)
