# SPDX-License-Identifier: MIT

library_sources += lib/replay/replay.c
