# SPDX-License-Identifier: MIT
include tests/command/local.mk
