# SPDX-License-Identifier: MIT

pkginclude_HEADERS += lib/include/vramp/packing.h

library_sources += \
	lib/plan/pack/arena.c lib/plan/pack/arena.h \
	lib/plan/pack/blame.c lib/plan/pack/blame.h \
	lib/plan/pack/partial.c lib/plan/pack/partial.h \
	lib/plan/pack/check.c lib/plan/pack/check.h \
	lib/plan/pack/combine.c \
	lib/plan/pack/input.c lib/plan/pack/input.h \
	lib/plan/pack/obstacles.c lib/plan/pack/obstacles.h \
	lib/plan/pack/occupancy.c lib/plan/pack/occupancy.h \
	lib/plan/pack/order.c lib/plan/pack/order.h \
	lib/plan/pack/pack.c lib/plan/pack/pack.h \
	lib/plan/pack/portfolio.c lib/plan/pack/portfolio.h \
	lib/plan/pack/problem.c lib/plan/pack/problem.h \
	lib/plan/pack/profile.c lib/plan/pack/profile.h \
	lib/plan/pack/repair.c lib/plan/pack/repair.h \
	lib/plan/pack/score.h \
	lib/plan/pack/search.c lib/plan/pack/search.h \
	lib/plan/pack/simple.c lib/plan/pack/simple.h \
	lib/plan/pack/skyline.c lib/plan/pack/skyline.h \
	lib/plan/pack/heuristic.c lib/plan/pack/heuristic.h
