# SPDX-License-Identifier: MIT

TESTS += tests/limits/refusals.sh
EXTRA_DIST += tests/limits/refusals.sh tests/limits/growth.sh tests/limits/shapes.py
