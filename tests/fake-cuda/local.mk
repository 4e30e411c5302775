# SPDX-License-Identifier: MIT

# The -rpath makes libtool build a shared library, though it is never installed.
if HAVE_CUDA
check_LTLIBRARIES += tests/fake-cuda/libcuda.la
endif
tests_fake_cuda_libcuda_la_SOURCES = \
	lib/base/clock.c lib/base/decimal.c lib/base/error.c lib/base/thread.c \
	tests/fake-cuda/call.c \
	tests/fake-cuda/capture.c \
	tests/fake-cuda/context.c \
	tests/fake-cuda/control.c tests/fake-cuda/control.h \
	tests/fake-cuda/copy.c \
	tests/fake-cuda/engine.c \
	tests/fake-cuda/fake.h \
	tests/fake-cuda/graph.c \
	tests/fake-cuda/kernel.h tests/fake-cuda/kernels.c \
	tests/fake-cuda/launch.c \
	tests/fake-cuda/memory.c \
	tests/fake-cuda/stream.c \
	tests/fake-cuda/symbols.c \
	tests/fake-cuda/timeline.c
tests_fake_cuda_libcuda_la_LDFLAGS = -rpath /nowhere -version-info 1:0:0 -Wl,-z,nodelete \
	-export-symbols-regex '^(cu|fake_cuda_)'

# The fake's own tests.
fake_cuda_tests = tests/fake-cuda/graphs tests/fake-cuda/order tests/fake-cuda/real-time \
	tests/fake-cuda/refusals tests/fake-cuda/violations
if HAVE_CUDA
if HAVE_CMOCKA
check_LTLIBRARIES += tests/fake-cuda/libgpu.la
check_PROGRAMS += $(fake_cuda_tests)
TESTS += $(fake_cuda_tests)
endif
endif
tests_fake_cuda_libgpu_la_SOURCES = tests/fake-cuda/gpu.c tests/fake-cuda/gpu.h
tests_fake_cuda_libgpu_la_LIBADD = tests/fake-cuda/libcuda.la $(CMOCKA_LIBS)
tests_fake_cuda_graphs_LDADD = tests/fake-cuda/libgpu.la
tests_fake_cuda_order_LDADD = tests/fake-cuda/libgpu.la
tests_fake_cuda_real_time_LDADD = tests/fake-cuda/libgpu.la
tests_fake_cuda_refusals_LDADD = tests/fake-cuda/libgpu.la
tests_fake_cuda_violations_LDADD = tests/fake-cuda/libgpu.la

fake_cuda_runners = $(fake_cuda_suites:=-on-fake-cuda)
TESTS += $(fake_cuda_runners)
MOSTLYCLEANFILES = $(fake_cuda_runners)

$(fake_cuda_runners): Makefile
	$(AM_V_GEN)suite=$(@:-on-fake-cuda=); \
	test ! -f "$(srcdir)/$$suite" || suite=$(srcdir)/$$suite; \
	$(MKDIR_P) $(@D) && \
	printf '#!/bin/sh\nexec "%s" "%s"\n' "$(srcdir)/tests/support/on-fake-cuda.sh" "$$suite" >$@ && \
	chmod +x $@
