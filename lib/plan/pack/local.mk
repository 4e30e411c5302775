# SPDX-License-Identifier: MIT

pkginclude_HEADERS += lib/include/vramp/packing.h

library_sources += \
	lib/plan/pack/arena.c \
	lib/plan/pack/blame.c \
	lib/plan/pack/check.c \
	lib/plan/pack/combine.c \
	lib/plan/pack/heuristic.c \
	lib/plan/pack/holes.c \
	lib/plan/pack/input.c \
	lib/plan/pack/obstacles.c \
	lib/plan/pack/pack.c lib/plan/pack/pack.h \
	lib/plan/pack/packers.h \
	lib/plan/pack/partial.c lib/plan/pack/partial.h \
	lib/plan/pack/portfolio.c \
	lib/plan/pack/problem.c lib/plan/pack/problem.h \
	lib/plan/pack/profile.c lib/plan/pack/profile.h \
	lib/plan/pack/repair.c \
	lib/plan/pack/search.c \
	lib/plan/pack/simple.c \
	lib/plan/pack/skyline.c
