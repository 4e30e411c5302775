# SPDX-License-Identifier: MIT

bin_PROGRAMS = tools/vramp
tools_vramp_CPPFLAGS = $(AM_CPPFLAGS) $(SMARTCOLS_CFLAGS)
tools_vramp_LDADD = lib/libvramp.la lib/base/libplain.la $(tools_libraries)
tools_libraries = $(JANSSON_LIBS) $(XXHASH_LIBS) $(SMARTCOLS_LIBS) $(CSV_LIBS) -lm
tools_vramp_SOURCES = \
	tools/command.c tools/command.h \
	tools/commands.h \
	tools/input.c tools/input.h \
	tools/json.c tools/json.h \
	tools/list.c tools/list.h \
	tools/main.c \
	tools/output.c tools/output.h \
	tools/cells.c tools/cells.h \
	tools/integer.c tools/integer.h \
	tools/rows.c tools/rows.h tools/rows_open.c \
	tools/table.c tools/table.h \
	tools/text.c tools/text.h \
	tools/units.c tools/units.h

# Paging models
tools_vramp_SOURCES += \
	tools/fallbacks.c tools/fallbacks.h \
	tools/info.c \
	tools/memory.h \
	tools/nodes.c tools/nodes.h \
	tools/sample.c \
	tools/stream.c \
	tools/stream/compute.c tools/stream/compute.h \
	tools/stream/job.c tools/stream/job.h \
	tools/stream/layout.c tools/stream/layout.h \
	tools/stream/link.c \
	tools/stream/passes.c \
	tools/stream/progress.c tools/stream/progress.h \
	tools/stream/report.c \
	tools/stream/verify.c tools/stream/verify.h
if HAVE_CUDA
tools_vramp_SOURCES += tools/stream/compute_cuda.c
endif
EXTRA_DIST += tools/stream/busy.cu tools/stream/busy.h tools/stream/busy.ptx
$(tools_vramp_OBJECTS): $(srcdir)/tools/stream/busy.ptx

# Storing written pages
tools_vramp_SOURCES += tools/store.c

# Measuring
tools_vramp_SOURCES += \
	tools/bench/bench.c tools/bench/bench.h \
	tools/bench/benchmarks.h \
	tools/bench/developer.h \
	tools/bench/disk.c tools/bench/disk.h \
	tools/bench/footprint.c \
	tools/bench/link.c tools/bench/link.h \
	tools/bench/operations.c \
	tools/bench/results.c \
	tools/bench/transfers.c \
	tools/bench/workload.c tools/bench/workload.h
if HAVE_CUDA
tools_vramp_SOURCES += tools/bench/link_cuda.c
endif

# The command with what only a developer needs. It is never installed.
check_PROGRAMS += tools/developer/vramp
tools_developer_vramp_SOURCES = tools/developer/allocations.c tools/developer/tilings.c
tools_developer_vramp_DEPENDENCIES = $(tools_vramp_OBJECTS) lib/libvramp.la lib/base/libplain.la
tools_developer_vramp_LDADD = $(tools_developer_vramp_DEPENDENCIES) $(tools_libraries)

# Written pages
tools_vramp_SOURCES += \
	tools/bench/kv/blocks.c tools/bench/kv/blocks.h \
	tools/bench/kv/kv.c tools/bench/kv/kv.h \
	tools/bench/kv/places.c tools/bench/kv/places.h \
	tools/bench/kv/stores.c \
	tools/bench/kv/traffic.c

# Choosing a policy
tools_vramp_SOURCES += \
	tools/bench/replay.c \
	tools/replay.c \
	tools/replay/csv.c \
	tools/replay/curve.c \
	tools/replay/format.h \
	tools/replay/list.c \
	tools/replay/mooncake.c \
	tools/replay/numbering.c tools/replay/numbering.h \
	tools/replay/oracle_general.c \
	tools/replay/reader.c tools/replay/reader.h \
	tools/replay/report.c \
	tools/replay/route.c \
	tools/replay/spool.c tools/replay/spool.h \
	tools/replay/study.c tools/replay/study.h \
	tools/replay/vramp.c

# Planning memory
tools_vramp_SOURCES += \
	tools/bench/packing.c tools/bench/packing.h \
	tools/bench/programs.c \
	tools/plan/buffer_file.c tools/plan/buffer_file.h \
	tools/plan/describe.c \
	tools/plan/graph_file.c tools/plan/graph_file.h \
	tools/plan/plan.c tools/plan/plan.h

# Explaining a peak
tools_vramp_SOURCES += \
	tools/bench/snapshots.c \
	tools/peak/activity.c tools/peak/activity.h \
	tools/peak/analysis.c tools/peak/analysis.h \
	tools/peak/dump.c tools/peak/dump.h \
	tools/peak/frames.c tools/peak/frames.h \
	tools/peak/hlo_names.c tools/peak/hlo_names.h \
	tools/peak/options.c \
	tools/peak/peak.c \
	tools/peak/pickle.c tools/peak/pickle.h tools/peak/pickle_opcodes.h \
	tools/peak/planned.c \
	tools/peak/recorded.c \
	tools/peak/repack.c \
	tools/peak/summary.c \
	tools/peak/torch.c \
	tools/peak/xla.c \
	tools/report/data.c \
	tools/report/report.c tools/report/report.h
tools_vramp_CPPFLAGS += $(PROTOBUF_C_CFLAGS)
tools_libraries += $(PROTOBUF_C_LIBS)
nodist_tools_vramp_SOURCES = tools/peak/hlo.pb-c.c tools/peak/hlo.pb-c.h tools/report/page.c
CLEANFILES += $(nodist_tools_vramp_SOURCES)
page_files = tools/report/page.html tools/report/page.css tools/report/plots.js tools/report/page.js
EXTRA_DIST += tools/peak/hlo.proto $(page_files)

# Each file becomes a string of its name: page.css is page_css.
tools/report/page.c: $(page_files)
	$(AM_V_GEN)$(MKDIR_P) tools/report && for file in $(page_files); do \
		echo "const unsigned char $$(basename $$file | tr . _)[] = {" && \
		od -An -v -tu1 $(srcdir)/$$file | sed 's/[0-9][0-9]*/&,/g' && echo '0 };'; \
	done >$@.new && mv $@.new $@

$(tools_vramp_OBJECTS): tools/peak/hlo.pb-c.h
tools/peak/hlo.pb-c.c: tools/peak/hlo.pb-c.h
tools/peak/hlo.pb-c.h: $(srcdir)/tools/peak/hlo.proto
	$(AM_V_GEN)$(PROTOC_C) --proto_path=$(srcdir) --c_out=. $(srcdir)/tools/peak/hlo.proto

# Explaining a run
tools_vramp_SOURCES += \
	tools/bench/diagnostics.c \
	tools/live/caches.c tools/live/caches.h \
	tools/live/json.c \
	tools/metrics.c \
	tools/top.c \
	tools/trace.c \
	tools/trace/dump.c \
	tools/trace/event.c \
	tools/trace/export.c \
	tools/trace/source.c tools/trace/source.h \
	tools/trace/trace.h \
	tools/trace/waits.c tools/trace/waits.h

# Bash looks a completion up by the command's name.
completiondir = $(datadir)/bash-completion/completions
dist_completion_DATA = tools/completion/vramp
