# SPDX-License-Identifier: MIT

dist_example_DATA = $(srcdir)/doc/examples/*.c $(srcdir)/doc/examples/*.py
dist_doc_DATA = $(srcdir)/doc/*.md
dist_image_DATA = $(srcdir)/doc/images/*.png
exampledir = $(docdir)/examples
imagedir = $(docdir)/images

manual = \
	doc/man/vramp.1 \
	doc/man/vramp_acquire.3 \
	doc/man/vramp_backend_open.3 \
	doc/man/vramp_cache_open.3 \
	doc/man/vramp_create.3 \
	doc/man/vramp_define.3 \
	doc/man/vramp_device_open.3 \
	doc/man/vramp_error_message.3 \
	doc/man/vramp_export.3 \
	doc/man/vramp_file_open.3 \
	doc/man/vramp_graph_create.3 \
	doc/man/vramp_group_add.3 \
	doc/man/vramp_heap_create.3 \
	doc/man/vramp_model_open.3 \
	doc/man/vramp_pack.3 \
	doc/man/vramp_pass_begin.3 \
	doc/man/vramp_plan_create.3 \
	doc/man/vramp_pool_create.3 \
	doc/man/vramp_program_prepare.3 \
	doc/man/vramp_put.3 \
	doc/man/vramp_replay_open.3 \
	doc/man/vramp_status_open.3 \
	doc/man/vramp_store_open.3 \
	doc/man/vramp_trace_open.3 \
	doc/man/vramp-buffers.5 \
	doc/man/vramp-graph.5 \
	doc/man/vramp-store.5 \
	doc/man/vramp-trace.5 \
	doc/man/vramp.7
manual_sources = $(manual:=.scd)
EXTRA_DIST += $(manual_sources)

if HAVE_SCDOC
man_MANS = $(manual)
CLEANFILES += $(manual)

$(manual): $(manual_sources)
	$(AM_V_GEN)$(MKDIR_P) $(@D) && $(SCDOC) <$(srcdir)/$@.scd >$@.new && mv $@.new $@

# Prints "PAGE ALIAS" for every other function that a page's NAME lists.
list_aliases = cd $(srcdir)/doc/man && for page in *.3.scd; do \
	sed -n '/^\# NAME/,/ - /p' $$page | grep -oE 'vramp_\w+' | sed "1d; s/^/$${page%.scd} /"; done

install-data-hook:
	($(list_aliases)) | while read -r page alias; do \
		ln -sf $$page "$(DESTDIR)$(man3dir)/$$alias.3" || exit; done

uninstall-hook:
	($(list_aliases)) | while read -r page alias; do \
		rm -f "$(DESTDIR)$(man3dir)/$$alias.3" || exit; done
endif
