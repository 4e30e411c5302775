# SPDX-License-Identifier: MIT

include lib/plan/pack/local.mk
