# SPDX-License-Identifier: MIT

# A suite links this beside lib/libvramp.la or lib/libinternal.la, and $(CMOCKA_LIBS).
if HAVE_CMOCKA
check_LTLIBRARIES += tests/support/libsupport.la
endif
tests_support_libsupport_la_SOURCES = \
	tests/support/device.c tests/support/device.h \
	tests/support/random.h \
	tests/support/test.h

EXTRA_DIST += tests/support/on-fake-cuda.sh
