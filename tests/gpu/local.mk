# SPDX-License-Identifier: MIT

if HAVE_CUDA
if HAVE_CMOCKA
gpu_suites += tests/gpu/ordering tests/gpu/capture tests/gpu/dma-buf tests/gpu/scatter
check_LTLIBRARIES += tests/gpu/libapp.la
check_PROGRAMS += $(gpu_suites)
fake_cuda_suites += $(gpu_suites) tests/gpu/verdicts.sh
endif
endif
AM_TESTS_ENVIRONMENT += VRAMP_GPU_SUITES='$(gpu_suites)'; export VRAMP_GPU_SUITES;
EXTRA_DIST += drv/cuda/kernel.h tests/gpu/copy.cu tests/gpu/copy.ptx tests/gpu/verdicts.sh

tests_gpu_libapp_la_SOURCES = tests/gpu/app.c tests/gpu/app.h tests/gpu/copy.h
$(tests_gpu_libapp_la_OBJECTS): $(srcdir)/tests/gpu/copy.ptx

gpu_libraries = tests/gpu/libapp.la $(cache_libraries)
tests_gpu_capture_LDADD = tests/plan/libgraphs.la $(gpu_libraries)
tests_gpu_dma_buf_LDADD = $(gpu_libraries)
tests_gpu_ordering_LDADD = $(gpu_libraries)
tests_gpu_scatter_LDADD = $(gpu_libraries)
