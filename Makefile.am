# SPDX-License-Identifier: MIT
# One make for the whole tree. Each folder's local.mk adds to the lists below.

ACLOCAL_AMFLAGS = -I build-aux/m4

AM_CPPFLAGS = -include $(top_builddir)/config.h \
	-I$(top_srcdir) -I$(top_srcdir)/lib -I$(top_srcdir)/lib/include \
	$(URING_CFLAGS) $(JANSSON_CFLAGS) $(XXHASH_CFLAGS) $(NUMA_CFLAGS) $(CMOCKA_CFLAGS) \
	$(CUDA_CFLAGS) $(DRM_CFLAGS) $(HIREDIS_CFLAGS) $(OPENSSL_CFLAGS)
AM_CFLAGS = -std=gnu11 -pthread -fvisibility=hidden \
	-Wall -Wextra -Wshadow -Wstrict-prototypes -Wmissing-prototypes -Wformat=2 -Wvla

library_sources =
# The rest of the library: those that check themselves where VRAMP_CHECKED is defined.
checked_sources =
noinst_LTLIBRARIES =
pkginclude_HEADERS =
check_PROGRAMS =
check_LTLIBRARIES =
TESTS =
CLEANFILES =
AM_TESTS_ENVIRONMENT =
EXTRA_DIST = CHANGELOG.md LICENSE

include drv/local.mk
include lib/local.mk
include tools/local.mk
include udev/local.mk
include tests/local.mk
include doc/local.mk

# What Automake's own lists do not reach: ./dev, the Debian packaging and the Python package.
EXTRA_DIST += dev scripts abi debian \
	MANIFEST.in pyproject.toml setup.py lib/python tests/python tests/engines \
	tests/.clang-tidy tests/fake-cuda/.clang-tidy

dist-hook:
	find $(distdir) -name __pycache__ -prune -exec rm -r {} +
	rm -f $(distdir)/lib/python/vramp/_abi.py
