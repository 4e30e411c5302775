# SPDX-License-Identifier: MIT

TESTS += tests/peak/peak.sh tests/peak/report.sh
EXTRA_DIST += tests/peak/peak.sh tests/peak/report.sh tests/peak/lib.sh \
	tests/peak/against_jax.py tests/peak/hlo.py tests/peak/snapshot.py
