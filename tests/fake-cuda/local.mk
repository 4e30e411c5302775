# SPDX-License-Identifier: MIT

EXTRA_DIST += tests/fake-cuda/control.h

fake_cuda_runners = $(fake_cuda_suites:=-on-fake-cuda)
TESTS += $(fake_cuda_runners)
MOSTLYCLEANFILES = $(fake_cuda_runners)

$(fake_cuda_runners): Makefile
	$(AM_V_GEN)suite=$(@:-on-fake-cuda=); \
	test ! -f "$(srcdir)/$$suite" || suite=$(srcdir)/$$suite; \
	$(MKDIR_P) $(@D) && \
	printf '#!/bin/sh\nexec "%s" "%s"\n' "$(srcdir)/tests/support/on-fake-cuda.sh" "$$suite" >$@ && \
	chmod +x $@
