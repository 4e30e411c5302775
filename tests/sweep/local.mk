# SPDX-License-Identifier: MIT

sweep_cache_suites = tests/sweep/paging tests/sweep/planning tests/sweep/store tests/sweep/written
sweep_suites = $(sweep_cache_suites) tests/sweep/reading

if HAVE_CMOCKA
check_PROGRAMS += $(sweep_suites)
TESTS += $(sweep_suites)
fake_cuda_suites += $(sweep_cache_suites)
endif

# Not a library, from which the linker would leave wrappers out.
sweep_sources = \
	tests/sweep/fault.c tests/sweep/fault.h \
	tests/sweep/stage.c tests/sweep/stage.h \
	tests/sweep/sweep.c tests/sweep/sweep.h \
	tests/sweep/wrap_disk.c \
	tests/sweep/wrap_handles.c \
	tests/sweep/wrap_memory.c
sweep_libraries = tests/support/libsupport.la lib/libinternal.la $(CMOCKA_LIBS)
sweep_wraps = \
	-Wl,--wrap=malloc,--wrap=calloc,--wrap=realloc,--wrap=reallocarray,--wrap=free \
	-Wl,--wrap=aligned_alloc,--wrap=posix_memalign,--wrap=strdup,--wrap=strndup \
	-Wl,--wrap=mmap,--wrap=mmap64,--wrap=mremap,--wrap=munmap,--wrap=mprotect \
	-Wl,--wrap=pthread_create,--wrap=pthread_join,--wrap=eventfd,--wrap=io_uring_queue_init \
	-Wl,--wrap=open,--wrap=open64,--wrap=openat,--wrap=openat64 \
	-Wl,--wrap=opendir,--wrap=scandir,--wrap=scandir64 \
	-Wl,--wrap=pread,--wrap=pread64,--wrap=pwrite,--wrap=pwrite64,--wrap=pwritev,--wrap=pwritev64 \
	-Wl,--wrap=ftruncate,--wrap=ftruncate64,--wrap=fallocate,--wrap=fallocate64 \
	-Wl,--wrap=fsync,--wrap=fdatasync,--wrap=io_uring_submit

tests_sweep_paging_SOURCES = tests/sweep/paging.c $(sweep_sources)
tests_sweep_paging_LDADD = $(sweep_libraries)
tests_sweep_paging_LDFLAGS = $(sweep_wraps)
tests_sweep_planning_SOURCES = tests/sweep/planning.c $(sweep_sources)
tests_sweep_planning_LDADD = tests/plan/libgraphs.la $(sweep_libraries)
tests_sweep_planning_LDFLAGS = $(sweep_wraps)
tests_sweep_reading_SOURCES = tests/sweep/reading.c $(sweep_sources)
tests_sweep_reading_LDADD = tests/model/libfixture.la $(sweep_libraries)
tests_sweep_reading_LDFLAGS = $(sweep_wraps)
tests_sweep_store_SOURCES = tests/sweep/store.c $(sweep_sources)
tests_sweep_store_LDADD = $(sweep_libraries)
tests_sweep_store_LDFLAGS = $(sweep_wraps)
tests_sweep_written_SOURCES = tests/sweep/written.c $(sweep_sources)
tests_sweep_written_LDADD = $(sweep_libraries)
tests_sweep_written_LDFLAGS = $(sweep_wraps)
