<abi-corpus version='2.1' soname='libvramp.so.0'>
  <elf-function-symbols>
    <elf-symbol name='vramp_acquire' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_available_memory' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_backend_open' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_cache_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_cache_open' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_clear' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_create' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_define' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_device_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_device_info' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_device_list' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_device_open' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_discarded' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_error_message' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_export' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_file_bytes' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_file_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_file_create' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_file_open' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_file_path' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_file_read' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_file_write' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_flush' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_forget' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_get' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_graph_add_inputs' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_graph_add_node' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_graph_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_graph_create' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_graph_find' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_graph_finish' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_graph_info' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_graph_output_storage' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_graph_sources' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_graph_value' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_group_add' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_group_forget' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_group_get' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_grow_host' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_heap_add_allocation' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_heap_add_buffer' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_heap_add_packing' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_heap_allocation' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_heap_buffer' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_heap_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_heap_create' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_heap_event' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_heap_info' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_heap_peak' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_heap_record' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_hint' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_host_alloc' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_host_free' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_io_probe' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_key_from' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_lease_use' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_lookup' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_model_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_model_find' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_model_info' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_model_open' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_model_tensor' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_order_info' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_order_keeps' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_pack' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_pack_check' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_pack_combine' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_packing_blame' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_packing_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_packing_colours' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_packing_info' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_packing_offsets' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_page_bytes' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_pass_begin' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_pass_reset' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_peak_buffers' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_peak_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_peak_info' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_pin' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_plan_arena' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_plan_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_plan_create' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_plan_find' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_plan_fits' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_plan_heap' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_plan_hold' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_plan_info' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_plan_slot' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_plan_step' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_plan_value' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_pool_create' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_pool_destroy' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_pool_info' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_pool_resize' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_prefetch' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_program_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_program_lookup' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_program_plan' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_program_prepare' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_programs_clear' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_programs_set_limit' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_programs_stats' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_put' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_release' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_release_later' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_replay_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_replay_feed' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_replay_open' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_replay_stats' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_run_address' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_run_begin' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_run_end' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_run_step' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_seal' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_set_budget' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_set_order' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_share_budget' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_stats' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_status_cache' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_status_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_status_open' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_status_owner' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_store_check' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_store_clear' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_store_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_store_info' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_store_open' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_store_page' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_stream_call' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_stream_create' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_stream_destroy' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_stream_read' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_stream_wait' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_stream_write' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_ticket_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_ticket_fd' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_ticket_poll' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_ticket_wait' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_trace_close' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_trace_info' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_trace_kind_name' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_trace_open' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_trace_page' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_trace_read' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_trace_reason_name' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_trace_rewind' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_unpin' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_unpin_later' version='VRAMP_0.2' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
    <elf-symbol name='vramp_version' version='VRAMP_0.1' is-default-version='yes' type='func-type' binding='global-binding' visibility='default-visibility' is-defined='yes'/>
  </elf-function-symbols>
  <abi-instr address-size='64' path='device.c' language='LANG_C11'>
    <type-decl name='char' size-in-bits='8' id='a84c031d'/>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='1024' id='e3204322'>
      <subrange length='128' type-id='f0981eeb' id='1eb1687a'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='128' id='ac1fa8c0'>
      <subrange length='16' type-id='f0981eeb' id='848d0938'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='384' id='36d7f119'>
      <subrange length='48' type-id='f0981eeb' id='8f6d2a81'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='512' id='59daf3ef'>
      <subrange length='64' type-id='f0981eeb' id='b10be967'/>
    </array-type-def>
    <enum-decl name='vramp_direction' id='84a991cc'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='VRAMP_UPLOAD' value='0'/>
      <enumerator name='VRAMP_DOWNLOAD' value='1'/>
      <enumerator name='VRAMP_WITHIN_DEVICE' value='2'/>
    </enum-decl>
    <enum-decl name='vramp_log_level' id='c0c810aa'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='VRAMP_LOG_ERROR' value='1'/>
      <enumerator name='VRAMP_LOG_WARNING' value='2'/>
      <enumerator name='VRAMP_LOG_INFO' value='3'/>
    </enum-decl>
    <enum-decl name='vramp_stream_kind' id='82a659be'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='VRAMP_STREAM_SHARED' value='0'/>
      <enumerator name='VRAMP_STREAM_PER_THREAD' value='1'/>
      <enumerator name='VRAMP_STREAM_NONE' value='2'/>
    </enum-decl>
    <type-decl name='int' size-in-bits='32' id='95e97e5e'/>
    <class-decl name='vramp_backend' size-in-bits='1664' is-struct='yes' visibility='default' id='7f96d5ea'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='version' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='open' type-id='79eb4e3e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='close' type-id='b7f9d8e6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='free_bytes' type-id='c15c3050' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='stream_create' type-id='c15c3050' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='stream_destroy' type-id='817f6c77' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='stream_check' type-id='8e3910d7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='stream_query' type-id='817f6c77' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='stream_copy' type-id='4e13c569' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='stream_call' type-id='fc3ced30' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='stream_follow' type-id='3cea6a1b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='event_create' type-id='1938e4f3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='event_destroy' type-id='debb4ee8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='event_record' type-id='40a3f6a3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='event_query' type-id='585e1de9' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='reserve' type-id='4efbcff6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='unreserve' type-id='8052541e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='map' type-id='db7eb22d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='unmap' type-id='db7eb22d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='allocate' type-id='4efbcff6' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='deallocate' type-id='817f6c77' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='pin' type-id='db7eb22d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='unpin' type-id='817f6c77' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='settle' type-id='b9b212f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='error_message' type-id='e5f872ed' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_copy' size-in-bits='192' is-struct='yes' visibility='default' id='bb85a40b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='target' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='source' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_device_info' size-in-bits='2432' is-struct='yes' visibility='default' id='35111d95'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='fallbacks' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='59daf3ef' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='description' type-id='e3204322' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='uuid' type-id='36d7f119' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1984'>
        <var-decl name='pci_address' type-id='ac1fa8c0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='total_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2176'>
        <var-decl name='free_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2240'>
        <var-decl name='granularity' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2304'>
        <var-decl name='numa_node' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2336'>
        <var-decl name='driver_version' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2368'>
        <var-decl name='integrated' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2400'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_device_options' size-in-bits='192' is-struct='yes' visibility='default' id='8635a6b5'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='log' type-id='ae09dacc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='log_context' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int32_t' type-id='95e97e5e' id='33f57a65'/>
    <typedef-decl name='__uint32_t' type-id='f0981eec' id='62f1140c'/>
    <typedef-decl name='__uint64_t' type-id='f0981eeb' id='8910171f'/>
    <typedef-decl name='int32_t' type-id='33f57a65' id='3ff5601b'/>
    <typedef-decl name='size_t' type-id='f0981eeb' id='b59d7dce'/>
    <typedef-decl name='uint32_t' type-id='62f1140c' id='8f92235e'/>
    <typedef-decl name='uint64_t' type-id='8910171f' id='9c313c2d'/>
    <typedef-decl name='vramp_log_fn' type-id='dde30f28' id='ae09dacc'/>
    <type-decl name='unnamed-enum-underlying-type-32' is-anonymous='yes' size-in-bits='32' alignment-in-bits='32' id='9cac1fee'/>
    <type-decl name='unsigned int' size-in-bits='32' id='f0981eec'/>
    <type-decl name='unsigned long int' size-in-bits='64' id='f0981eeb'/>
    <qualified-type-def type-id='a84c031d' const='yes' id='9b45d938'/>
    <pointer-type-def type-id='9b45d938' size-in-bits='64' id='80f4b756'/>
    <pointer-type-def type-id='403dbc71' size-in-bits='64' id='e5f872ed'/>
    <qualified-type-def type-id='7f96d5ea' const='yes' id='5a2f62a5'/>
    <pointer-type-def type-id='5a2f62a5' size-in-bits='64' id='8798271d'/>
    <qualified-type-def type-id='bb85a40b' const='yes' id='5f095dc6'/>
    <pointer-type-def type-id='5f095dc6' size-in-bits='64' id='87beda84'/>
    <qualified-type-def type-id='8635a6b5' const='yes' id='1e33fd28'/>
    <pointer-type-def type-id='1e33fd28' size-in-bits='64' id='8dd74a26'/>
    <pointer-type-def type-id='f2cdfb44' size-in-bits='64' id='79eb4e3e'/>
    <pointer-type-def type-id='9efbfb11' size-in-bits='64' id='b9b212f5'/>
    <pointer-type-def type-id='80b387f3' size-in-bits='64' id='817f6c77'/>
    <pointer-type-def type-id='9f1b8b0d' size-in-bits='64' id='4e13c569'/>
    <pointer-type-def type-id='7ee67639' size-in-bits='64' id='db7eb22d'/>
    <pointer-type-def type-id='3da9686c' size-in-bits='64' id='4efbcff6'/>
    <pointer-type-def type-id='a106828e' size-in-bits='64' id='fc3ced30'/>
    <pointer-type-def type-id='092e79c7' size-in-bits='64' id='3cea6a1b'/>
    <pointer-type-def type-id='0d499fa3' size-in-bits='64' id='8e3910d7'/>
    <pointer-type-def type-id='cf9d3016' size-in-bits='64' id='c15c3050'/>
    <pointer-type-def type-id='96ee24a5' size-in-bits='64' id='585e1de9'/>
    <pointer-type-def type-id='a4dc031f' size-in-bits='64' id='1938e4f3'/>
    <pointer-type-def type-id='ca4f66ef' size-in-bits='64' id='40a3f6a3'/>
    <pointer-type-def type-id='b59d7dce' size-in-bits='64' id='78c01427'/>
    <pointer-type-def type-id='9c313c2d' size-in-bits='64' id='5d6479ae'/>
    <pointer-type-def type-id='c5c76c9c' size-in-bits='64' id='b7f9d8e6'/>
    <pointer-type-def type-id='13926fe6' size-in-bits='64' id='dde30f28'/>
    <pointer-type-def type-id='7c5064e4' size-in-bits='64' id='8052541e'/>
    <pointer-type-def type-id='c039af2e' size-in-bits='64' id='debb4ee8'/>
    <pointer-type-def type-id='48b5725f' size-in-bits='64' id='eaa32e2f'/>
    <pointer-type-def type-id='eaa32e2f' size-in-bits='64' id='63e171df'/>
    <pointer-type-def type-id='8a2ce968' size-in-bits='64' id='bfce7a8e'/>
    <pointer-type-def type-id='bfce7a8e' size-in-bits='64' id='960b102c'/>
    <pointer-type-def type-id='35111d95' size-in-bits='64' id='a337dc65'/>
    <pointer-type-def type-id='82a659be' size-in-bits='64' id='ce02e2d9'/>
    <type-decl name='void' id='48b5725f'/>
    <class-decl name='vramp_device' is-struct='yes' visibility='default' is-declaration-only='yes' id='8a2ce968'/>
    <function-decl name='vramp_device_list' mangled-name='vramp_device_list' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_device_list@@VRAMP_0.1'>
      <parameter type-id='a337dc65' name='infos'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <parameter type-id='b59d7dce' name='info_size'/>
      <parameter type-id='78c01427' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_backend_open' mangled-name='vramp_backend_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_backend_open@@VRAMP_0.1'>
      <parameter type-id='8798271d' name='backend'/>
      <parameter type-id='80f4b756' name='which'/>
      <parameter type-id='8dd74a26' name='options'/>
      <parameter type-id='960b102c' name='device'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_device_open' mangled-name='vramp_device_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_device_open@@VRAMP_0.1'>
      <parameter type-id='80f4b756' name='name'/>
      <parameter type-id='8dd74a26' name='options'/>
      <parameter type-id='960b102c' name='device'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_device_close' mangled-name='vramp_device_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_device_close@@VRAMP_0.1'>
      <parameter type-id='bfce7a8e' name='device'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_device_info' mangled-name='vramp_device_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_device_info@@VRAMP_0.1'>
      <parameter type-id='bfce7a8e' name='device'/>
      <parameter type-id='a337dc65' name='their_info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-type size-in-bits='64' id='403dbc71'>
      <return type-id='80f4b756'/>
    </function-type>
    <function-type size-in-bits='64' id='f2cdfb44'>
      <parameter type-id='80f4b756'/>
      <parameter type-id='a337dc65'/>
      <parameter type-id='63e171df'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='9efbfb11'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='cf9d3016'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='5d6479ae'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='80b387f3'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='9f1b8b0d'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='84a991cc'/>
      <parameter type-id='87beda84'/>
      <parameter type-id='b59d7dce'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='3da9686c'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='5d6479ae'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='7ee67639'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='a106828e'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='b7f9d8e6'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='092e79c7'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='0d499fa3'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='ce02e2d9'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='96ee24a5'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='a4dc031f'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='63e171df'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='ca4f66ef'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='c5c76c9c'>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='13926fe6'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='c0c810aa'/>
      <parameter type-id='80f4b756'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='7c5064e4'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='9c313c2d'/>
      <parameter type-id='9c313c2d'/>
      <return type-id='48b5725f'/>
    </function-type>
    <function-type size-in-bits='64' id='c039af2e'>
      <parameter type-id='eaa32e2f'/>
      <parameter type-id='eaa32e2f'/>
      <return type-id='48b5725f'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='file.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='03085adc' size-in-bits='192' id='083f8d58'>
      <subrange length='3' type-id='f0981eeb' id='56f209d2'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='infinite' id='e84913bd'>
      <subrange length='infinite' type-id='f0981eeb' id='031f2035'/>
    </array-type-def>
    <enum-decl name='__anonymous_enum__' is-anonymous='yes' id='08f5ca17'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='VERSION_SOUND' value='0'/>
      <enumerator name='VERSION_WRITTEN' value='1'/>
      <enumerator name='VERSION_UNEXPLAINED' value='2'/>
    </enum-decl>
    <type-decl name='long int' size-in-bits='64' id='95e97e5f'/>
    <class-decl name='outside' size-in-bits='384' is-struct='yes' visibility='default' id='7e56921c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='name' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='at_path' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='links' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='mode' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='user' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='group' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='stat' size-in-bits='1152' is-struct='yes' visibility='default' id='aafc373f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='st_dev' type-id='35ed8932' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='st_ino' type-id='e43e523d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='st_nlink' type-id='80f0b9df' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='st_mode' type-id='e1c52942' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='st_uid' type-id='cc5fcceb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='st_gid' type-id='d94ec6d9' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='__pad0' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='st_rdev' type-id='35ed8932' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='st_size' type-id='79989e9c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='st_blksize' type-id='d3f10a7f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='st_blocks' type-id='dbc43803' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='st_atim' type-id='a9c79a1f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='st_mtim' type-id='a9c79a1f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='st_ctim' type-id='a9c79a1f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='__glibc_reserved' type-id='083f8d58' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='timespec' size-in-bits='128' is-struct='yes' visibility='default' id='a9c79a1f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tv_sec' type-id='65eda9c0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tv_nsec' type-id='03085adc' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='version' size-in-bits='1024' is-struct='yes' visibility='default' id='227aa47f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='blind' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='samples' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='watch' type-id='efb1c3d0' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='changed' type-id='a9c79a1f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='outside' type-id='7e56921c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='verdict' type-id='08f5ca17' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_file' is-struct='yes' visibility='default' is-declaration-only='yes' id='0542b8f0'/>
    <typedef-decl name='__blkcnt_t' type-id='95e97e5f' id='dbc43803'/>
    <typedef-decl name='__blksize_t' type-id='95e97e5f' id='d3f10a7f'/>
    <typedef-decl name='__dev_t' type-id='f0981eeb' id='35ed8932'/>
    <typedef-decl name='__gid_t' type-id='f0981eec' id='d94ec6d9'/>
    <typedef-decl name='__ino_t' type-id='f0981eeb' id='e43e523d'/>
    <typedef-decl name='__mode_t' type-id='f0981eec' id='e1c52942'/>
    <typedef-decl name='__nlink_t' type-id='f0981eeb' id='80f0b9df'/>
    <typedef-decl name='__off_t' type-id='95e97e5f' id='79989e9c'/>
    <typedef-decl name='__pid_t' type-id='95e97e5e' id='3629bad8'/>
    <typedef-decl name='__syscall_slong_t' type-id='95e97e5f' id='03085adc'/>
    <typedef-decl name='__time_t' type-id='95e97e5f' id='65eda9c0'/>
    <typedef-decl name='__uid_t' type-id='f0981eec' id='cc5fcceb'/>
    <typedef-decl name='pid_t' type-id='3629bad8' id='587f89d2'/>
    <qualified-type-def type-id='0542b8f0' const='yes' id='43b86829'/>
    <pointer-type-def type-id='43b86829' size-in-bits='64' id='9e4bbcb9'/>
    <pointer-type-def type-id='0542b8f0' size-in-bits='64' id='2e0b5006'/>
    <pointer-type-def type-id='2e0b5006' size-in-bits='64' id='a7cf3544'/>
    <function-decl name='vramp_file_open' mangled-name='vramp_file_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_file_open@@VRAMP_0.1'>
      <parameter type-id='80f4b756' name='path'/>
      <parameter type-id='a7cf3544' name='opened'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_file_close' mangled-name='vramp_file_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_file_close@@VRAMP_0.1'>
      <parameter type-id='2e0b5006' name='file'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_file_path' mangled-name='vramp_file_path' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_file_path@@VRAMP_0.1'>
      <parameter type-id='9e4bbcb9' name='file'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='vramp_file_bytes' mangled-name='vramp_file_bytes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_file_bytes@@VRAMP_0.1'>
      <parameter type-id='9e4bbcb9' name='file'/>
      <return type-id='9c313c2d'/>
    </function-decl>
    <function-decl name='vramp_file_read' mangled-name='vramp_file_read' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_file_read@@VRAMP_0.1'>
      <parameter type-id='2e0b5006' name='file'/>
      <parameter type-id='eaa32e2f' name='to'/>
      <parameter type-id='9c313c2d' name='offset'/>
      <parameter type-id='9c313c2d' name='bytes'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <class-decl name='page_cache' is-struct='yes' visibility='default' is-declaration-only='yes' id='01208c47'/>
    <class-decl name='watch' is-struct='yes' visibility='default' is-declaration-only='yes' id='efb1c3d0'/>
  </abi-instr>
  <abi-instr address-size='64' path='io_probe.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='2016' id='116ad34e'>
      <subrange length='252' type-id='f0981eeb' id='36eeb456'/>
    </array-type-def>
    <class-decl name='vramp_io_feature' size-in-bits='2048' is-struct='yes' visibility='default' id='b2b680cf'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='error' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='remedy' type-id='116ad34e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_io_info' size-in-bits='6272' is-struct='yes' visibility='default' id='bdf8aaff'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='fallbacks' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='memlock_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='uring' type-id='b2b680cf' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2176'>
        <var-decl name='fixed_buffers' type-id='b2b680cf' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='4224'>
        <var-decl name='direct' type-id='b2b680cf' visibility='default'/>
      </data-member>
    </class-decl>
    <pointer-type-def type-id='bdf8aaff' size-in-bits='64' id='346ebe17'/>
    <function-decl name='vramp_io_probe' mangled-name='vramp_io_probe' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_io_probe@@VRAMP_0.1'>
      <parameter type-id='80f4b756' name='path'/>
      <parameter type-id='346ebe17' name='theirs'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='pinned.c' language='LANG_C11'>
    <function-decl name='vramp_host_alloc' mangled-name='vramp_host_alloc' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_host_alloc@@VRAMP_0.2'>
      <parameter type-id='bfce7a8e' name='device'/>
      <parameter type-id='9c313c2d' name='bytes'/>
      <parameter type-id='63e171df' name='memory'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_host_free' mangled-name='vramp_host_free' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_host_free@@VRAMP_0.2'>
      <parameter type-id='bfce7a8e' name='device'/>
      <parameter type-id='eaa32e2f' name='memory'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='scratch_file.c' language='LANG_C11'>
    <function-decl name='vramp_file_create' mangled-name='vramp_file_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_file_create@@VRAMP_0.2'>
      <parameter type-id='80f4b756' name='folder'/>
      <parameter type-id='a7cf3544' name='created'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_file_write' mangled-name='vramp_file_write' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_file_write@@VRAMP_0.2'>
      <parameter type-id='2e0b5006' name='file'/>
      <parameter type-id='eaa32e2f' name='from'/>
      <parameter type-id='9c313c2d' name='offset'/>
      <parameter type-id='9c313c2d' name='bytes'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='stream.c' language='LANG_C11'>
    <function-decl name='vramp_stream_create' mangled-name='vramp_stream_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_stream_create@@VRAMP_0.1'>
      <parameter type-id='bfce7a8e' name='device'/>
      <parameter type-id='5d6479ae' name='stream'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_stream_destroy' mangled-name='vramp_stream_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_stream_destroy@@VRAMP_0.1'>
      <parameter type-id='bfce7a8e' name='device'/>
      <parameter type-id='9c313c2d' name='stream'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_stream_wait' mangled-name='vramp_stream_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_stream_wait@@VRAMP_0.1'>
      <parameter type-id='bfce7a8e' name='device'/>
      <parameter type-id='9c313c2d' name='stream'/>
      <parameter type-id='8f92235e' name='timeout_ms'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_stream_read' mangled-name='vramp_stream_read' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_stream_read@@VRAMP_0.1'>
      <parameter type-id='bfce7a8e' name='device'/>
      <parameter type-id='9c313c2d' name='stream'/>
      <parameter type-id='eaa32e2f' name='host'/>
      <parameter type-id='9c313c2d' name='address'/>
      <parameter type-id='9c313c2d' name='bytes'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_stream_write' mangled-name='vramp_stream_write' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_stream_write@@VRAMP_0.1'>
      <parameter type-id='bfce7a8e' name='device'/>
      <parameter type-id='9c313c2d' name='stream'/>
      <parameter type-id='9c313c2d' name='address'/>
      <parameter type-id='eaa32e2f' name='host'/>
      <parameter type-id='9c313c2d' name='bytes'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_stream_call' mangled-name='vramp_stream_call' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_stream_call@@VRAMP_0.1'>
      <parameter type-id='bfce7a8e' name='device'/>
      <parameter type-id='9c313c2d' name='stream'/>
      <parameter type-id='b7f9d8e6' name='function'/>
      <parameter type-id='eaa32e2f' name='argument'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='abi.c' language='LANG_C11'>
    <function-decl name='vramp_version' mangled-name='vramp_version' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_version@@VRAMP_0.1'>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='available_memory.c' language='LANG_C11'>
    <function-decl name='vramp_available_memory' mangled-name='vramp_available_memory' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_available_memory@@VRAMP_0.2'>
      <return type-id='9c313c2d'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='error.c' language='LANG_C11'>
    <function-decl name='vramp_error_message' mangled-name='vramp_error_message' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_error_message@@VRAMP_0.1'>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='keys.c' language='LANG_C11'>
    <class-decl name='vramp_key' size-in-bits='128' is-struct='yes' visibility='default' id='c55ab4ad'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='high' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='low' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <function-decl name='vramp_key_from' mangled-name='vramp_key_from' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_key_from@@VRAMP_0.1'>
      <parameter type-id='eaa32e2f' name='data'/>
      <parameter type-id='b59d7dce' name='bytes'/>
      <return type-id='c55ab4ad'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='cache.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='c894953d' size-in-bits='16' id='86c49187'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='c894953d' size-in-bits='40' id='86d5daa8'>
      <subrange length='5' type-id='f0981eeb' id='53010e10'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='3200' id='777495ad'>
      <subrange length='400' type-id='f0981eeb' id='50a232d5'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='320' id='36c46961'>
      <subrange length='40' type-id='f0981eeb' id='8f80b239'/>
    </array-type-def>
    <enum-decl name='direction' id='b2ba38c1'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='COPY_UPLOAD' value='0'/>
      <enumerator name='COPY_DOWNLOAD' value='1'/>
      <enumerator name='COPY_WITHIN' value='2'/>
    </enum-decl>
    <enum-decl name='flush_state' id='118ef6dc'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='FLUSH_NONE' value='0'/>
      <enumerator name='FLUSH_DUE' value='1'/>
      <enumerator name='FLUSH_OVERTAKEN' value='2'/>
    </enum-decl>
    <enum-decl name='place' id='bab4f093'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='IN_DEVICE' value='0'/>
      <enumerator name='IN_HOST' value='1'/>
      <enumerator name='IN_SOURCE' value='2'/>
      <enumerator name='IN_STORE' value='3'/>
      <enumerator name='IN_CALLER' value='4'/>
      <enumerator name='IN_NOTHING' value='5'/>
    </enum-decl>
    <enum-decl name='priority' id='116e6bb8'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='PRIORITY_VACATE' value='0'/>
      <enumerator name='PRIORITY_DEMAND' value='1'/>
      <enumerator name='PRIORITY_PREFETCH' value='2'/>
    </enum-decl>
    <enum-decl name='queue' id='b3d6930f'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='QUEUE_GET' value='3'/>
      <enumerator name='QUEUE_TO_HOST' value='4'/>
      <enumerator name='QUEUE_READ' value='5'/>
      <enumerator name='QUEUE_STORE' value='6'/>
      <enumerator name='QUEUE_BLOCKED' value='7'/>
      <enumerator name='QUEUE_DONE' value='8'/>
      <enumerator name='QUEUE_SLOT_TO_LOAD' value='9'/>
      <enumerator name='QUEUE_SLOT_TO_GET' value='10'/>
      <enumerator name='QUEUE_NONE' value='11'/>
    </enum-decl>
    <enum-decl name='sequel' id='6686f5a7'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='THEN_START' value='0'/>
      <enumerator name='THEN_FINISH' value='1'/>
      <enumerator name='THEN_FREE' value='2'/>
    </enum-decl>
    <enum-decl name='store_action' id='491e34d8'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='STORE_FIND' value='0'/>
      <enumerator name='STORE_READ' value='1'/>
      <enumerator name='STORE_WRITE' value='2'/>
      <enumerator name='STORE_KEEP' value='3'/>
      <enumerator name='STORE_REMOVE' value='4'/>
      <enumerator name='STORE_FLUSH' value='5'/>
    </enum-decl>
    <enum-decl name='stored_state' id='f9586cd5'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='STORED_NOTHING' value='0'/>
      <enumerator name='STORED_EARLIER' value='1'/>
      <enumerator name='STORED_UNKEPT' value='2'/>
      <enumerator name='STORED_CURRENT' value='3'/>
    </enum-decl>
    <enum-decl name='vramp_tier' id='440f49c3'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='VRAMP_TIER_DEVICE' value='0'/>
      <enumerator name='VRAMP_TIER_HOST' value='1'/>
    </enum-decl>
    <enum-decl name='written_state' id='e7993255'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='WRITTEN_BLANK' value='0'/>
      <enumerator name='WRITTEN_OPEN' value='1'/>
      <enumerator name='WRITTEN_SEALED' value='2'/>
      <enumerator name='WRITTEN_PARTIAL' value='3'/>
      <enumerator name='WRITTEN_LOST' value='4'/>
    </enum-decl>
    <array-type-def dimensions='1' type-id='0588b015' size-in-bits='5760' id='19e166a7'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <type-decl name='long long int' size-in-bits='64' id='95e97e60'/>
    <array-type-def dimensions='1' type-id='7a43b70b' size-in-bits='infinite' id='45fba70f'>
      <subrange length='infinite' type-id='f0981eeb' id='031f2035'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='7e7c62dd' size-in-bits='41088' id='731fad7f'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <type-decl name='short int' size-in-bits='16' id='95e97e61'/>
    <array-type-def dimensions='1' type-id='b59d7dce' size-in-bits='128' id='355ea90d'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='b59d7dce' size-in-bits='192' id='3160e158'>
      <subrange length='3' type-id='f0981eeb' id='56f209d2'/>
    </array-type-def>
    <class-decl name='__pthread_cond_s' size-in-bits='384' is-struct='yes' visibility='default' id='c987b47c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='__wseq' type-id='f3b40860' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='__g1_start' type-id='f3b40860' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='__g_refs' type-id='0d532ec1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='__g_size' type-id='0d532ec1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='__g1_orig_size' type-id='f0981eec' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='__wrefs' type-id='f0981eec' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='__g_signals' type-id='0d532ec1' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__pthread_internal_list' size-in-bits='128' is-struct='yes' visibility='default' id='0e01899c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='__prev' type-id='4d98cd5a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='__next' type-id='4d98cd5a' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__pthread_mutex_s' size-in-bits='320' is-struct='yes' visibility='default' id='4c734837'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='__lock' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='__count' type-id='f0981eec' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='__owner' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='__nusers' type-id='f0981eec' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='__kind' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='__spins' type-id='95e97e61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='176'>
        <var-decl name='__elision' type-id='95e97e61' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='__list' type-id='518fb49c' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='copy' size-in-bits='192' is-struct='yes' visibility='default' id='48e5fe0c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='target' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='source' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='engine' size-in-bits='8432448' is-struct='yes' visibility='default' id='504ff7b3'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='uploads' type-id='64164109' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='downloads' type-id='64164109' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='pipeline' type-id='3d4d950b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='fences' type-id='103d29bb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='watched' type-id='3160e158' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='all' type-id='e0df4bbb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='queues' type-id='9b746b39' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2048'>
        <var-decl name='running' type-id='86d5daa8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2088'>
        <var-decl name='pacing' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='queuing' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2176'>
        <var-decl name='dropping' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2240'>
        <var-decl name='reads_wait' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2304'>
        <var-decl name='vacating' type-id='355ea90d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2432'>
        <var-decl name='moves' type-id='731fad7f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='43520'>
        <var-decl name='mover' type-id='7d7c614a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='8432384'>
        <var-decl name='moved' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='flush_report' size-in-bits='11712' is-struct='yes' visibility='default' id='5561d28c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='failure' type-id='3ad2f819' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='8256'>
        <var-decl name='lost' type-id='ec822d51' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='11584'>
        <var-decl name='link' type-id='e7f43f72' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='flushes' size-in-bits='11968' is-struct='yes' visibility='default' id='aa52fa39'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='waiting' type-id='e7f43f73' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='untold' type-id='5561d28c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='11776'>
        <var-decl name='due' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='11840'>
        <var-decl name='overtaken' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='11904'>
        <var-decl name='rounds' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='group' size-in-bits='448' is-struct='yes' visibility='default' id='01a1b934'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='swept' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='fixed' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='136'>
        <var-decl name='broken' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='by_recency' type-id='e7f43f74' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='among_broken' type-id='e7f43f74' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='members' type-id='45fba70f' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='groups' size-in-bits='960' is-struct='yes' visibility='default' id='d896aac5'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='keys' type-id='5c6dc85b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='by_id' type-id='82d4e9e8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='capacity' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='evictable' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='most' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='by_recency' type-id='e7f43f75' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='broken' type-id='e7f43f75' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='lease' size-in-bits='1408' is-struct='yes' visibility='default' id='d255dc81'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='handle' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='index' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='tier' type-id='440f49c3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='writes' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='136'>
        <var-decl name='abandoned' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='144'>
        <var-decl name='has_written' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='pages' type-id='90421557' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='page_capacity' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='streams' type-id='fb819074' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='stream_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='stream_capacity' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='unpassed' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='upload_fence' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='thread' type-id='4051f5e7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='since' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='granted' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='owner' type-id='36d7f119' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='link' type-id='e7f43f76' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='leases' size-in-bits='704' is-struct='yes' visibility='default' id='0f2ad0f6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='records' type-id='f8597ed9' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='capacity' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='serial' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='live' type-id='e7f43f77' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='released' type-id='e7f43f77' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='spare' type-id='e7f43f77' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='abandoned' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='level' size-in-bits='2880' is-struct='yes' visibility='default' id='0588b015'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tier' type-id='23bb22e1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2176'>
        <var-decl name='region' type-id='3a7e62f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2240'>
        <var-decl name='budget' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2304'>
        <var-decl name='defined' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2368'>
        <var-decl name='pinned' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2432'>
        <var-decl name='fixed' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2496'>
        <var-decl name='lag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2560'>
        <var-decl name='resizing' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2568'>
        <var-decl name='shrinking' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2624'>
        <var-decl name='waiters' type-id='f9b33cd7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2752'>
        <var-decl name='room_wanted' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2816'>
        <var-decl name='own_holds' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='loads' size-in-bits='320' is-struct='yes' visibility='default' id='41ea8986'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='requests' type-id='f9b33cd7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='demotions' type-id='a896d911' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='member' size-in-bits='256' is-struct='yes' visibility='default' id='7a43b70b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='group' type-id='566b3f52' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='page' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='link' type-id='e7f43f78' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='moves' size-in-bits='20544' is-struct='yes' visibility='default' id='7e7c62dd'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='transfer' type-id='5deeb7be' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3968'>
        <var-decl name='spans' type-id='bda39588' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='20352'>
        <var-decl name='held' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='20416'>
        <var-decl name='listed' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='20480'>
        <var-decl name='refused' type-id='c894953d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='page' size-in-bits='320' is-struct='yes' visibility='default' id='a25ce1be'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='source' type-id='5b908a46' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='' type-id='ac5ab595' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='extra' type-id='8ca7a4d7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='position' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='padding' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='301'>
        <var-decl name='loads' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='318'>
        <var-decl name='keyed' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='319'>
        <var-decl name='off_device' type-id='c894953d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='page_extra' size-in-bits='320' is-struct='yes' visibility='default' id='b2ec6c2f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='label' type-id='26a90f95' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='pin_owners' type-id='337c1cdd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='memberships' type-id='e7f43f79' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='written' type-id='f150185e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='transfers' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='page_names' size-in-bits='3328' is-struct='yes' visibility='default' id='ec822d51'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='named' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='text' type-id='777495ad' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pool' size-in-bits='1024' is-struct='yes' visibility='default' id='90829c1b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='slots' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='stride' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='alignment' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='reservation' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='changing' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='232'>
        <var-decl name='label' type-id='59daf3ef' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='dirty' type-id='a0844681' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='pools' size-in-bits='192' is-struct='yes' visibility='default' id='e59c37b8'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='by_zone' type-id='7f2392f3' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='capacity' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='serial' type-id='149c6638' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='removals' size-in-bits='9088' is-struct='yes' visibility='default' id='7edfcb14'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='running' type-id='e7f43f7a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='begun' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='failed' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='failure' type-id='3ad2f819' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='8512'>
        <var-decl name='owed' type-id='5c6dc85b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='8960'>
        <var-decl name='lost_track' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='8992'>
        <var-decl name='next_retry' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='9024'>
        <var-decl name='retry_at' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='staging_pages' size-in-bits='704' is-struct='yes' visibility='default' id='ef09db81'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='pages' type-id='2f8b211b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='reading' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='fence' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='keep_until' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='retry_at' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='returning' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='648'>
        <var-decl name='owed' type-id='c894953d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='storage' size-in-bits='37952' is-struct='yes' visibility='default' id='0061ae6e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='handle' type-id='b5ccfa4c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='shared' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='budget' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='storing_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='fetching_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='refused_at' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='refusal' type-id='3ad2f819' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='8640'>
        <var-decl name='removals' type-id='7edfcb14' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='17728'>
        <var-decl name='flushes' type-id='aa52fa39' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='29696'>
        <var-decl name='closing_failure' type-id='3ad2f819' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='store_call' size-in-bits='896' is-struct='yes' visibility='default' id='f326cffb'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='op' type-id='606cedd4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='written' type-id='f150185e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='item' type-id='71798a24' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='flush' type-id='531846a1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='serial' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='link' type-id='e7f43f7b' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='store_op' size-in-bits='512' is-struct='yes' visibility='default' id='606cedd4'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='action' type-id='491e34d8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='keep' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='key' type-id='c55ab4ad' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='data' type-id='26a90f95' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='status' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='error' type-id='531846a1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='next' type-id='9a01e762' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='transfer' size-in-bits='3968' is-struct='yes' visibility='default' id='5deeb7be'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='' type-id='ac5ab596' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='from' type-id='bab4f093' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1120'>
        <var-decl name='to' type-id='bab4f093' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='priority' type-id='116e6bb8' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='transform' type-id='b1b89c4e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='page' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='host' type-id='26a90f95' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='spans' type-id='7f88e2d4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='span_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='whole' type-id='32ccff6e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1856'>
        <var-decl name='extent' type-id='f0741a8a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2304'>
        <var-decl name='holds' type-id='337c1cdd' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2368'>
        <var-decl name='fills' type-id='86c49187' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2432'>
        <var-decl name='owner' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2496'>
        <var-decl name='since' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2560'>
        <var-decl name='status' type-id='95e97e5e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2624'>
        <var-decl name='error' type-id='531846a1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2688'>
        <var-decl name='fence' type-id='5c5981be' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3584'>
        <var-decl name='sequel' type-id='6686f5a7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3616'>
        <var-decl name='is_reading' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3648'>
        <var-decl name='queue' type-id='b3d6930f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3712'>
        <var-decl name='link' type-id='e7f43f7c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3840'>
        <var-decl name='among_all' type-id='e7f43f7c' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='transfer_list' size-in-bits='128' is-struct='yes' visibility='default' id='e0df4bbb'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqh_first' type-id='4427fbc4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqh_last' type-id='38f197aa' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='transfer_thread' size-in-bits='512' is-struct='yes' visibility='default' id='77e2f13b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='4051f5e7' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='wake' type-id='62fab762' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='woken' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='456'>
        <var-decl name='stopping' type-id='c894953d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_budget_options' size-in-bits='64' is-struct='yes' visibility='default' id='956b607e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_cache' is-struct='yes' visibility='default' is-declaration-only='yes' id='b078e9b4'/>
    <class-decl name='vramp_cache_options' size-in-bits='1024' is-struct='yes' visibility='default' id='ff95bb09'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='device_budget' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='host_budget' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='policy' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='spared_pages' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='io' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='seed' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='max_groups' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='log' type-id='ae09dacc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='log_context' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='store' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='store_namespace' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='store_budget' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='store_timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='864'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='trace' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='trace_ring_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_extent' size-in-bits='448' is-struct='yes' visibility='default' id='f0741a8a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='file' type-id='2e0b5006' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='memory' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='page_offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='rows' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='stride' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_span' size-in-bits='256' is-struct='yes' visibility='default' id='32ccff6e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='address' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='page_offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='tier' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='fd' type-id='3ff5601b' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='written' size-in-bits='896' is-struct='yes' visibility='default' id='4b3a5418'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='page' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='state' type-id='e7993255' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='stored' type-id='f9586cd5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='flush' type-id='118ef6dc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='keep' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='136'>
        <var-decl name='transient' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='readers' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='writers' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='unfinished_writes' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='parts' type-id='eaa32e2f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='unpromised' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='unlanded' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='puts' type-id='e7f43f7f' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='storing' type-id='1146485b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='removal' type-id='1146485b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='list' type-id='2a32ccb9' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='link' type-id='e7f43f80' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='written_list' size-in-bits='256' is-struct='yes' visibility='default' id='a0844681'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='pages' type-id='e7f43f81' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='size' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='written_pages' size-in-bits='10496' is-struct='yes' visibility='default' id='ec7f3fdf'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='dirty' type-id='a0844681' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='due' type-id='a0844681' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='stuck' type-id='a0844681' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='unstored' type-id='a0844681' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='refused' type-id='a0844681' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='cold' type-id='a0844681' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='lost' type-id='a0844681' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1856'>
        <var-decl name='stuck_cause' type-id='3ad2f819' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='10112'>
        <var-decl name='kept_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='10176'>
        <var-decl name='download_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='10240'>
        <var-decl name='unfinished_writes' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='10304'>
        <var-decl name='host_full' type-id='c894953d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='10368'>
        <var-decl name='discards' type-id='d8ce844d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='10432'>
        <var-decl name='discards_taken' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__16' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f72'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='le_next' type-id='be675dea' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='le_prev' type-id='7cb89540' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__15' size-in-bits='64' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f73'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='lh_first' type-id='be675dea' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__7' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f74'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqe_next' type-id='566b3f52' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqe_prev' type-id='82d4e9e8' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__12' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f75'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqh_first' type-id='566b3f52' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqh_last' type-id='82d4e9e8' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__1' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f7f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqh_first' type-id='71798a24' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqh_last' type-id='b054540a' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__10' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f76'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqe_next' type-id='5d1d7149' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqe_prev' type-id='f8597ed9' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__11' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f77'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqh_first' type-id='5d1d7149' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqh_last' type-id='f8597ed9' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__9' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f78'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='le_next' type-id='70e2a1cb' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='le_prev' type-id='95c4d533' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__6' size-in-bits='64' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f79'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='lh_first' type-id='70e2a1cb' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__4' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f7b'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqe_next' type-id='1146485b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqe_prev' type-id='a2a409e3' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__14' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f7a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqh_first' type-id='1146485b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqh_last' type-id='a2a409e3' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__5' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f7c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqe_next' type-id='4427fbc4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqe_prev' type-id='38f197aa' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__' size-in-bits='64' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f82'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='__low' type-id='f0981eec' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='__high' type-id='f0981eec' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__17' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f7d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqh_first' type-id='7de27d3e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqh_last' type-id='3f8ae67c' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__18' size-in-bits='64' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f7e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='lh_first' type-id='e0902494' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__3' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f80'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqe_next' type-id='f150185e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqe_prev' type-id='55167e9c' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='__anonymous_struct__2' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f81'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqh_first' type-id='f150185e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqh_last' type-id='55167e9c' visibility='default'/>
      </data-member>
    </class-decl>
    <array-type-def dimensions='1' type-id='e0df4bbb' size-in-bits='1408' id='9b746b39'>
      <subrange length='11' type-id='f0981eeb' id='847bc017'/>
    </array-type-def>
    <typedef-decl name='__atomic_wide_counter' type-id='613ce450' id='f3b40860'/>
    <typedef-decl name='__pthread_list_t' type-id='0e01899c' id='518fb49c'/>
    <typedef-decl name='__uint16_t' type-id='f0981eed' id='253c2d2a'/>
    <typedef-decl name='pthread_cond_t' type-id='cbb12c12' id='62fab762'/>
    <typedef-decl name='pthread_mutex_t' type-id='70681f9b' id='7a6844eb'/>
    <typedef-decl name='pthread_t' type-id='f0981eeb' id='4051f5e7'/>
    <typedef-decl name='transform_fn' type-id='853940c6' id='fab24f75'/>
    <typedef-decl name='uint16_t' type-id='253c2d2a' id='149c6638'/>
    <array-type-def dimensions='1' type-id='8f92235e' size-in-bits='64' id='337c1cdd'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <array-type-def dimensions='1' type-id='8f92235e' size-in-bits='256' id='2f8b211b'>
      <subrange length='8' type-id='f0981eeb' id='56e0c0b1'/>
    </array-type-def>
    <union-decl name='__atomic_wide_counter' size-in-bits='64' naming-typedef-id='f3b40860' visibility='default' id='613ce450'>
      <data-member access='public'>
        <var-decl name='__value64' type-id='f0981eee' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='__value32' type-id='e7f43f82' visibility='default'/>
      </data-member>
    </union-decl>
    <union-decl name='pthread_cond_t' size-in-bits='384' naming-typedef-id='62fab762' visibility='default' id='cbb12c12'>
      <data-member access='public'>
        <var-decl name='__data' type-id='c987b47c' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='__size' type-id='36d7f119' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='__align' type-id='95e97e60' visibility='default'/>
      </data-member>
    </union-decl>
    <union-decl name='pthread_mutex_t' size-in-bits='320' naming-typedef-id='7a6844eb' visibility='default' id='70681f9b'>
      <data-member access='public'>
        <var-decl name='__data' type-id='4c734837' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='__size' type-id='36c46961' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='__align' type-id='95e97e5f' visibility='default'/>
      </data-member>
    </union-decl>
    <union-decl name='__anonymous_union__1' size-in-bits='1088' is-anonymous='yes' visibility='default' id='ac5ab596'>
      <data-member access='public'>
        <var-decl name='read' type-id='c130dc51' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='call' type-id='f326cffb' visibility='default'/>
      </data-member>
    </union-decl>
    <union-decl name='__anonymous_union__' size-in-bits='64' is-anonymous='yes' visibility='default' id='ac5ab595'>
      <data-member access='public'>
        <var-decl name='load' type-id='4427fbc4' visibility='default'/>
      </data-member>
      <data-member access='public'>
        <var-decl name='fence' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </union-decl>
    <array-type-def dimensions='1' type-id='f0981eec' size-in-bits='64' id='0d532ec1'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <type-decl name='unsigned long long int' size-in-bits='64' id='f0981eee'/>
    <type-decl name='unsigned short int' size-in-bits='16' id='f0981eed'/>
    <array-type-def dimensions='1' type-id='32ccff6e' size-in-bits='16384' id='bda39588'>
      <subrange length='64' type-id='f0981eeb' id='b10be967'/>
    </array-type-def>
    <pointer-type-def type-id='0e01899c' size-in-bits='64' id='4d98cd5a'/>
    <pointer-type-def type-id='a84c031d' size-in-bits='64' id='26a90f95'/>
    <qualified-type-def type-id='48e5fe0c' const='yes' id='50599001'/>
    <pointer-type-def type-id='50599001' size-in-bits='64' id='a7fdf3b1'/>
    <qualified-type-def type-id='956b607e' const='yes' id='543a8beb'/>
    <pointer-type-def type-id='543a8beb' size-in-bits='64' id='592a00d3'/>
    <qualified-type-def type-id='ff95bb09' const='yes' id='58e99622'/>
    <pointer-type-def type-id='58e99622' size-in-bits='64' id='ffb72e98'/>
    <pointer-type-def type-id='ed5f10d1' size-in-bits='64' id='64164109'/>
    <pointer-type-def type-id='10424569' size-in-bits='64' id='a896d911'/>
    <pointer-type-def type-id='504ff7b3' size-in-bits='64' id='c43322c3'/>
    <pointer-type-def type-id='3ad2f819' size-in-bits='64' id='531846a1'/>
    <pointer-type-def type-id='5c5981be' size-in-bits='64' id='fb819074'/>
    <pointer-type-def type-id='5561d28c' size-in-bits='64' id='be675dea'/>
    <pointer-type-def type-id='be675dea' size-in-bits='64' id='7cb89540'/>
    <pointer-type-def type-id='01a1b934' size-in-bits='64' id='566b3f52'/>
    <pointer-type-def type-id='566b3f52' size-in-bits='64' id='82d4e9e8'/>
    <pointer-type-def type-id='3427eef0' size-in-bits='64' id='f12e481a'/>
    <pointer-type-def type-id='da1a674e' size-in-bits='64' id='71798a24'/>
    <pointer-type-def type-id='71798a24' size-in-bits='64' id='b054540a'/>
    <pointer-type-def type-id='0cd9bfde' size-in-bits='64' id='d2978ac4'/>
    <pointer-type-def type-id='d255dc81' size-in-bits='64' id='5d1d7149'/>
    <pointer-type-def type-id='5d1d7149' size-in-bits='64' id='f8597ed9'/>
    <pointer-type-def type-id='7a43b70b' size-in-bits='64' id='70e2a1cb'/>
    <pointer-type-def type-id='70e2a1cb' size-in-bits='64' id='95c4d533'/>
    <pointer-type-def type-id='6831aa1f' size-in-bits='64' id='0b5e5987'/>
    <pointer-type-def type-id='a25ce1be' size-in-bits='64' id='02f11ed4'/>
    <pointer-type-def type-id='b2ec6c2f' size-in-bits='64' id='8ca7a4d7'/>
    <pointer-type-def type-id='ffd8074b' size-in-bits='64' id='3d4d950b'/>
    <pointer-type-def type-id='90829c1b' size-in-bits='64' id='48a6850b'/>
    <pointer-type-def type-id='48a6850b' size-in-bits='64' id='7f2392f3'/>
    <pointer-type-def type-id='f55235a8' size-in-bits='64' id='96c0018e'/>
    <pointer-type-def type-id='3e258887' size-in-bits='64' id='b10a68cf'/>
    <pointer-type-def type-id='6c760b73' size-in-bits='64' id='b00e7b83'/>
    <pointer-type-def type-id='aa36b3d5' size-in-bits='64' id='3a7e62f5'/>
    <pointer-type-def type-id='e793abb6' size-in-bits='64' id='b5ccfa4c'/>
    <pointer-type-def type-id='f326cffb' size-in-bits='64' id='1146485b'/>
    <pointer-type-def type-id='1146485b' size-in-bits='64' id='a2a409e3'/>
    <pointer-type-def type-id='606cedd4' size-in-bits='64' id='9a01e762'/>
    <pointer-type-def type-id='5deeb7be' size-in-bits='64' id='4427fbc4'/>
    <pointer-type-def type-id='4427fbc4' size-in-bits='64' id='38f197aa'/>
    <pointer-type-def type-id='fab24f75' size-in-bits='64' id='b1b89c4e'/>
    <pointer-type-def type-id='b078e9b4' size-in-bits='64' id='07edd5b2'/>
    <pointer-type-def type-id='07edd5b2' size-in-bits='64' id='13673e48'/>
    <pointer-type-def type-id='c55ab4ad' size-in-bits='64' id='d8ce844d'/>
    <pointer-type-def type-id='32ccff6e' size-in-bits='64' id='7f88e2d4'/>
    <pointer-type-def type-id='cc80bfd8' size-in-bits='64' id='7de27d3e'/>
    <pointer-type-def type-id='7de27d3e' size-in-bits='64' id='3f8ae67c'/>
    <pointer-type-def type-id='70513ece' size-in-bits='64' id='e0902494'/>
    <pointer-type-def type-id='4b3a5418' size-in-bits='64' id='f150185e'/>
    <pointer-type-def type-id='f150185e' size-in-bits='64' id='55167e9c'/>
    <pointer-type-def type-id='a0844681' size-in-bits='64' id='2a32ccb9'/>
    <class-decl name='copy_stream' is-struct='yes' visibility='default' is-declaration-only='yes' id='ed5f10d1'/>
    <class-decl name='demotions' is-struct='yes' visibility='default' is-declaration-only='yes' id='10424569'/>
    <class-decl name='learner' is-struct='yes' visibility='default' is-declaration-only='yes' id='0cd9bfde'/>
    <class-decl name='pipeline' is-struct='yes' visibility='default' is-declaration-only='yes' id='ffd8074b'/>
    <class-decl name='program_table' is-struct='yes' visibility='default' is-declaration-only='yes' id='f55235a8'/>
    <class-decl name='publisher' is-struct='yes' visibility='default' is-declaration-only='yes' id='3e258887'/>
    <class-decl name='recorder' is-struct='yes' visibility='default' is-declaration-only='yes' id='6c760b73'/>
    <class-decl name='region' is-struct='yes' visibility='default' is-declaration-only='yes' id='aa36b3d5'/>
    <class-decl name='store' is-struct='yes' visibility='default' is-declaration-only='yes' id='e793abb6'/>
    <class-decl name='vramp_device' is-struct='yes' visibility='default' is-declaration-only='yes' id='8a2ce969'/>
    <class-decl name='mover' is-struct='yes' visibility='default' is-declaration-only='yes' id='7d7c614a'/>
    <class-decl name='load' is-struct='yes' visibility='default' is-declaration-only='yes' id='c130dc51'/>
    <class-decl name='error' is-struct='yes' visibility='default' is-declaration-only='yes' id='3ad2f819'/>
    <function-decl name='vramp_cache_open' mangled-name='vramp_cache_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_cache_open@@VRAMP_0.1'>
      <parameter type-id='bfce7a8e' name='device'/>
      <parameter type-id='ffb72e98' name='user_options'/>
      <parameter type-id='13673e48' name='result'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_cache_close' mangled-name='vramp_cache_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_cache_close@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_set_budget' mangled-name='vramp_set_budget' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_set_budget@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='440f49c3' name='tier'/>
      <parameter type-id='9c313c2d' name='bytes'/>
      <parameter type-id='592a00d3' name='user_options'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_stats' mangled-name='vramp_stats' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_stats@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='146e07cd' name='result'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <class-decl name='fence' is-struct='yes' visibility='default' is-declaration-only='yes' id='5c5981be'/>
    <class-decl name='fence_list' is-struct='yes' visibility='default' is-declaration-only='yes' id='103d29bb'/>
    <class-decl name='order' is-struct='yes' visibility='default' is-declaration-only='yes' id='6831aa1f'/>
    <class-decl name='pins' is-struct='yes' visibility='default' is-declaration-only='yes' id='1ade1ead'/>
    <class-decl name='wait' is-struct='yes' visibility='default' is-declaration-only='yes' id='cc80bfd8'/>
    <class-decl name='request_list' is-struct='yes' visibility='default' is-declaration-only='yes' id='f9b33cd7'/>
    <class-decl name='page_source' is-struct='yes' visibility='default' is-declaration-only='yes' id='5b908a46'/>
    <class-decl name='item' is-struct='yes' visibility='default' is-declaration-only='yes' id='da1a674e'/>
    <class-decl name='tickets' is-struct='yes' visibility='default' is-declaration-only='yes' id='e32ca93a'/>
    <class-decl name='workspace' is-struct='yes' visibility='default' is-declaration-only='yes' id='70513ece'/>
    <class-decl name='tier' is-struct='yes' visibility='default' is-declaration-only='yes' id='23bb22e1'/>
    <function-type size-in-bits='64' id='853940c6'>
      <parameter type-id='c43322c3'/>
      <parameter type-id='64164109'/>
      <parameter type-id='b2ba38c1'/>
      <parameter type-id='a7fdf3b1'/>
      <parameter type-id='b59d7dce'/>
      <parameter type-id='5d6479ae'/>
      <return type-id='95e97e5e'/>
    </function-type>
    <function-type size-in-bits='64' id='3427eef0'>
      <parameter type-id='96c0018e'/>
      <return type-id='95e97e5e'/>
    </function-type>
  </abi-instr>
  <abi-instr address-size='64' path='dma_buf.c' language='LANG_C11'>
    <class-decl name='vramp_dma_buf' size-in-bits='256' is-struct='yes' visibility='default' id='b0d9c4ba'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='fd' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='page_offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_export_options' size-in-bits='64' is-struct='yes' visibility='default' id='14127e81'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='14127e81' const='yes' id='520a78a0'/>
    <pointer-type-def type-id='520a78a0' size-in-bits='64' id='b07bc13e'/>
    <pointer-type-def type-id='b0d9c4ba' size-in-bits='64' id='c9420278'/>
    <function-decl name='vramp_export' mangled-name='vramp_export' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_export@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='c55ab4ad' name='key'/>
      <parameter type-id='b07bc13e' name='user_options'/>
      <parameter type-id='c9420278' name='parts'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <parameter type-id='b59d7dce' name='part_size'/>
      <parameter type-id='78c01427' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='group.c' language='LANG_C11'>
    <class-decl name='vramp_group_options' size-in-bits='128' is-struct='yes' visibility='default' id='e43e518c'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='e43e518c' const='yes' id='80261b47'/>
    <pointer-type-def type-id='80261b47' size-in-bits='64' id='28fd2c97'/>
    <qualified-type-def type-id='c55ab4ad' const='yes' id='8be2482e'/>
    <pointer-type-def type-id='8be2482e' size-in-bits='64' id='39375e4c'/>
    <function-decl name='vramp_group_add' mangled-name='vramp_group_add' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_group_add@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='c55ab4ad' name='key'/>
      <parameter type-id='b59d7dce' name='members'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='28fd2c97' name='user_options'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_group_get' mangled-name='vramp_group_get' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_group_get@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='c55ab4ad' name='key'/>
      <parameter type-id='d8ce844d' name='keys'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <parameter type-id='78c01427' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_group_forget' mangled-name='vramp_group_forget' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_group_forget@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='c55ab4ad' name='key'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='lease.c' language='LANG_C11'>
    <class-decl name='vramp_acquire_options' size-in-bits='320' is-struct='yes' visibility='default' id='c7b061a7'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='stream' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='owner' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='slots' type-id='90421557' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_pin_options' size-in-bits='256' is-struct='yes' visibility='default' id='f28cda48'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='tier' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='owner' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='stream' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='c7b061a7' const='yes' id='1ad4a12c'/>
    <pointer-type-def type-id='1ad4a12c' size-in-bits='64' id='42b97c72'/>
    <qualified-type-def type-id='f28cda48' const='yes' id='b6d604a7'/>
    <pointer-type-def type-id='b6d604a7' size-in-bits='64' id='5fe929f7'/>
    <function-decl name='vramp_acquire' mangled-name='vramp_acquire' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_acquire@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='42b97c72' name='user_options'/>
      <parameter type-id='5d6479ae' name='handle'/>
      <parameter type-id='5d6479ae' name='addresses'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_lease_use' mangled-name='vramp_lease_use' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_lease_use@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='9c313c2d' name='handle'/>
      <parameter type-id='9c313c2d' name='stream'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_release' mangled-name='vramp_release' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_release@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='9c313c2d' name='handle'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_release_later' mangled-name='vramp_release_later' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_release_later@@VRAMP_0.2'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='9c313c2d' name='handle'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_pin' mangled-name='vramp_pin' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_pin@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='5fe929f7' name='user_options'/>
      <parameter type-id='5d6479ae' name='addresses'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_unpin' mangled-name='vramp_unpin' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_unpin@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='5fe929f7' name='options'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_unpin_later' mangled-name='vramp_unpin_later' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_unpin_later@@VRAMP_0.2'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='5fe929f7' name='options'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='order.c' language='LANG_C11'>
    <class-decl name='vramp_order_info' size-in-bits='320' is-struct='yes' visibility='default' id='353d5577'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='resident_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='streamed_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='window_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='host_budget_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__uint8_t' type-id='002ac4a6' id='c51d6389'/>
    <typedef-decl name='uint8_t' type-id='c51d6389' id='b96825af'/>
    <type-decl name='unsigned char' size-in-bits='8' id='002ac4a6'/>
    <qualified-type-def type-id='b59d7dce' const='yes' id='d0fa5dde'/>
    <pointer-type-def type-id='d0fa5dde' size-in-bits='64' id='ee21e71c'/>
    <pointer-type-def type-id='b96825af' size-in-bits='64' id='ae3e8ca6'/>
    <pointer-type-def type-id='353d5577' size-in-bits='64' id='1849372f'/>
    <function-decl name='vramp_set_order' mangled-name='vramp_set_order' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_set_order@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='ee21e71c' name='step_sizes'/>
      <parameter type-id='b59d7dce' name='steps'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_order_info' mangled-name='vramp_order_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_order_info@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='1849372f' name='info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_order_keeps' mangled-name='vramp_order_keeps' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_order_keeps@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='ae3e8ca6' name='kept'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_pass_begin' mangled-name='vramp_pass_begin' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_pass_begin@@VRAMP_0.2'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='8f92235e' name='model'/>
      <parameter type-id='90421557' name='change'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_pass_reset' mangled-name='vramp_pass_reset' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_pass_reset@@VRAMP_0.2'>
      <parameter type-id='07edd5b2' name='cache'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='page.c' language='LANG_C11'>
    <class-decl name='vramp_page_options' size-in-bits='256' is-struct='yes' visibility='default' id='39c5fac8'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='pool' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='alignment' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='label' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='f0741a8a' const='yes' id='132d1097'/>
    <pointer-type-def type-id='132d1097' size-in-bits='64' id='ecf15987'/>
    <qualified-type-def type-id='39c5fac8' const='yes' id='450c26c1'/>
    <pointer-type-def type-id='450c26c1' size-in-bits='64' id='9d2143f1'/>
    <function-decl name='vramp_define' mangled-name='vramp_define' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_define@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='c55ab4ad' name='key'/>
      <parameter type-id='ecf15987' name='extents'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='b59d7dce' name='extent_size'/>
      <parameter type-id='9d2143f1' name='user_options'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_create' mangled-name='vramp_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_create@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='c55ab4ad' name='key'/>
      <parameter type-id='9c313c2d' name='bytes'/>
      <parameter type-id='9d2143f1' name='user_options'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_seal' mangled-name='vramp_seal' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_seal@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='c55ab4ad' name='key'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_flush' mangled-name='vramp_flush' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_flush@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='8f92235e' name='timeout_ms'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_forget' mangled-name='vramp_forget' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_forget@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='b59d7dce' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_discarded' mangled-name='vramp_discarded' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_discarded@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='d8ce844d' name='keys'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <parameter type-id='78c01427' name='count'/>
      <parameter type-id='5d6479ae' name='missed'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='pool.c' language='LANG_C11'>
    <class-decl name='vramp_pool_info' size-in-bits='192' is-struct='yes' visibility='default' id='ed2b9301'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='slots' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='base' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='stride' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_pool_options' size-in-bits='192' is-struct='yes' visibility='default' id='5ffaa6a1'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='alignment' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='label' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='5ffaa6a1' const='yes' id='c7c457c8'/>
    <pointer-type-def type-id='c7c457c8' size-in-bits='64' id='5c1658c6'/>
    <pointer-type-def type-id='ed2b9301' size-in-bits='64' id='2f2cd009'/>
    <function-decl name='vramp_pool_create' mangled-name='vramp_pool_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_pool_create@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='9c313c2d' name='slot_bytes'/>
      <parameter type-id='8f92235e' name='slots'/>
      <parameter type-id='5c1658c6' name='user_options'/>
      <parameter type-id='90421557' name='id'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_pool_resize' mangled-name='vramp_pool_resize' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_pool_resize@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='8f92235e' name='id'/>
      <parameter type-id='8f92235e' name='slots'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_pool_destroy' mangled-name='vramp_pool_destroy' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_pool_destroy@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='8f92235e' name='id'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_pool_info' mangled-name='vramp_pool_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_pool_info@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='8f92235e' name='id'/>
      <parameter type-id='2f2cd009' name='result'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='residency.c' language='LANG_C11'>
    <class-decl name='vramp_hint' size-in-bits='128' is-struct='yes' visibility='default' id='5823d583'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='priority' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='parent' type-id='39375e4c' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_prefetch_options' size-in-bits='64' is-struct='yes' visibility='default' id='385328bc'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='tier' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='5823d583' const='yes' id='921f1896'/>
    <pointer-type-def type-id='921f1896' size-in-bits='64' id='c2f3eff4'/>
    <qualified-type-def type-id='385328bc' const='yes' id='e0c2a165'/>
    <pointer-type-def type-id='e0c2a165' size-in-bits='64' id='2163ef5d'/>
    <function-decl name='vramp_lookup' mangled-name='vramp_lookup' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_lookup@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='90421557' name='where'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_page_bytes' mangled-name='vramp_page_bytes' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_page_bytes@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='5d6479ae' name='bytes'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_prefetch' mangled-name='vramp_prefetch' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_prefetch@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='2163ef5d' name='user_options'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_clear' mangled-name='vramp_clear' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_clear@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_hint' mangled-name='vramp_hint' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_hint@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='39375e4c' name='keys'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='c2f3eff4' name='user_hint'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='share.c' language='LANG_C11'>
    <class-decl name='vramp_expert_layer' size-in-bits='192' is-struct='yes' visibility='default' id='5a370528'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='expert_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='experts' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='chosen' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='label' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_share_options' size-in-bits='256' is-struct='yes' visibility='default' id='ef4780a8'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='dense_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='step_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='ample_slots' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='most_slots' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='5a370528' const='yes' id='f1a88ecd'/>
    <pointer-type-def type-id='f1a88ecd' size-in-bits='64' id='5358f5a5'/>
    <qualified-type-def type-id='ef4780a8' const='yes' id='37d31417'/>
    <pointer-type-def type-id='37d31417' size-in-bits='64' id='1e48dc07'/>
    <function-decl name='vramp_share_budget' mangled-name='vramp_share_budget' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_share_budget@@VRAMP_0.2'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='5358f5a5' name='layers'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='b59d7dce' name='layer_size'/>
      <parameter type-id='1e48dc07' name='options'/>
      <parameter type-id='90421557' name='pools'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_grow_host' mangled-name='vramp_grow_host' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_grow_host@@VRAMP_0.2'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='9c313c2d' name='ceiling'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='ticket.c' language='LANG_C11'>
    <array-type-def dimensions='1' type-id='a84c031d' size-in-bits='2048' id='d1617432'>
      <subrange length='256' type-id='f0981eeb' id='36e5b9fa'/>
    </array-type-def>
    <enum-decl name='vramp_ticket_state' id='d4237ff1'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='VRAMP_TICKET_PENDING' value='0'/>
      <enumerator name='VRAMP_TICKET_COPIED' value='1'/>
      <enumerator name='VRAMP_TICKET_DONE' value='2'/>
    </enum-decl>
    <class-decl name='vramp_ticket_info' size-in-bits='2368' is-struct='yes' visibility='default' id='8549cd53'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='state' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='items' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='failed' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='copy_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='message' type-id='d1617432' visibility='default'/>
      </data-member>
    </class-decl>
    <pointer-type-def type-id='95e97e5e' size-in-bits='64' id='7292109c'/>
    <pointer-type-def type-id='3ff5601b' size-in-bits='64' id='4aafb922'/>
    <pointer-type-def type-id='8549cd53' size-in-bits='64' id='0639d563'/>
    <function-decl name='vramp_ticket_poll' mangled-name='vramp_ticket_poll' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_ticket_poll@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='9c313c2d' name='handle'/>
      <parameter type-id='0639d563' name='info'/>
      <parameter type-id='4aafb922' name='statuses'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_ticket_wait' mangled-name='vramp_ticket_wait' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_ticket_wait@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='9c313c2d' name='handle'/>
      <parameter type-id='d4237ff1' name='state'/>
      <parameter type-id='8f92235e' name='timeout_ms'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_ticket_close' mangled-name='vramp_ticket_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_ticket_close@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='9c313c2d' name='handle'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_ticket_fd' mangled-name='vramp_ticket_fd' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_ticket_fd@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='7292109c' name='fd'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='transfer.c' language='LANG_C11'>
    <class-decl name='vramp_item' size-in-bits='384' is-struct='yes' visibility='default' id='08ce7815'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='key' type-id='c55ab4ad' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='spans' type-id='ae05731b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='span_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='span_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='page_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_transfer_options' size-in-bits='192' is-struct='yes' visibility='default' id='2040ee08'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='stream' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='08ce7815' const='yes' id='fb391af0'/>
    <pointer-type-def type-id='fb391af0' size-in-bits='64' id='54e5452e'/>
    <qualified-type-def type-id='32ccff6e' const='yes' id='8b53dd73'/>
    <pointer-type-def type-id='8b53dd73' size-in-bits='64' id='ae05731b'/>
    <qualified-type-def type-id='2040ee08' const='yes' id='583c3931'/>
    <pointer-type-def type-id='583c3931' size-in-bits='64' id='01cde581'/>
    <function-decl name='vramp_put' mangled-name='vramp_put' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_put@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='54e5452e' name='items'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='b59d7dce' name='item_size'/>
      <parameter type-id='01cde581' name='options'/>
      <parameter type-id='5d6479ae' name='ticket'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_get' mangled-name='vramp_get' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_get@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='54e5452e' name='items'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='b59d7dce' name='item_size'/>
      <parameter type-id='01cde581' name='options'/>
      <parameter type-id='5d6479ae' name='ticket'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='model.c' language='LANG_C11'>
    <class-decl name='vramp_model' is-struct='yes' visibility='default' is-declaration-only='yes' id='d50f7c23'/>
    <class-decl name='vramp_model_info' size-in-bits='256' is-struct='yes' visibility='default' id='9eeaf088'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='files' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='format' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='tensors' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_tensor' size-in-bits='448' is-struct='yes' visibility='default' id='aaf06f6f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='rank' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='dtype' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='shape' type-id='713a56f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='file' type-id='2e0b5006' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='9c313c2d' const='yes' id='c3b7ba7d'/>
    <pointer-type-def type-id='c3b7ba7d' size-in-bits='64' id='713a56f5'/>
    <qualified-type-def type-id='d50f7c23' const='yes' id='00ad8774'/>
    <pointer-type-def type-id='00ad8774' size-in-bits='64' id='6f2c18fa'/>
    <pointer-type-def type-id='d50f7c23' size-in-bits='64' id='83b416c3'/>
    <pointer-type-def type-id='9eeaf088' size-in-bits='64' id='f5bd6a0e'/>
    <pointer-type-def type-id='aaf06f6f' size-in-bits='64' id='9b44d6b7'/>
    <class-decl name='logger' is-struct='yes' visibility='default' is-declaration-only='yes' id='633a973d'/>
    <function-decl name='vramp_model_close' mangled-name='vramp_model_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_model_close@@VRAMP_0.1'>
      <parameter type-id='83b416c3' name='model'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_model_info' mangled-name='vramp_model_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_model_info@@VRAMP_0.1'>
      <parameter type-id='6f2c18fa' name='model'/>
      <parameter type-id='f5bd6a0e' name='info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_model_tensor' mangled-name='vramp_model_tensor' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_model_tensor@@VRAMP_0.1'>
      <parameter type-id='6f2c18fa' name='model'/>
      <parameter type-id='b59d7dce' name='index'/>
      <parameter type-id='9b44d6b7' name='tensor'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_model_find' mangled-name='vramp_model_find' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_model_find@@VRAMP_0.1'>
      <parameter type-id='6f2c18fa' name='model'/>
      <parameter type-id='80f4b756' name='name'/>
      <parameter type-id='78c01427' name='index'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='open.c' language='LANG_C11'>
    <class-decl name='vramp_model_options' size-in-bits='192' is-struct='yes' visibility='default' id='0fab396a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='log' type-id='ae09dacc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='log_context' type-id='eaa32e2f' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='0fab396a' const='yes' id='e3c5aac9'/>
    <pointer-type-def type-id='e3c5aac9' size-in-bits='64' id='732c0359'/>
    <pointer-type-def type-id='83b416c3' size-in-bits='64' id='3d8010cb'/>
    <function-decl name='vramp_model_open' mangled-name='vramp_model_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_model_open@@VRAMP_0.1'>
      <parameter type-id='80f4b756' name='path'/>
      <parameter type-id='732c0359' name='options'/>
      <parameter type-id='3d8010cb' name='opened'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='build.c' language='LANG_C11'>
    <type-decl name='bool' size-in-bits='8' id='c894953d'/>
    <enum-decl name='graph_state' id='413843b2'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='GRAPH_OPEN' value='0'/>
      <enumerator name='GRAPH_BROKEN' value='1'/>
      <enumerator name='GRAPH_FINISHED' value='2'/>
    </enum-decl>
    <class-decl name='life' size-in-bits='64' is-struct='yes' visibility='default' id='02f12a07'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='last' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='output' type-id='c894953d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='node' size-in-bits='224' is-struct='yes' visibility='default' id='f1520055'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='op' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='inputs' type-id='3fbb40da' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='outputs' type-id='3fbb40da' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='links' type-id='3fbb40da' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='range' size-in-bits='64' is-struct='yes' visibility='default' id='3fbb40da'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='first' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='count' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='value' size-in-bits='384' is-struct='yes' visibility='default' id='59e04d32'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='page' type-id='c55ab4ad' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='alignment' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='name' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='step' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='colour' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='links' type-id='3fbb40da' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_alias' size-in-bits='64' is-struct='yes' visibility='default' id='0fae2012'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='output' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='input' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_graph' is-struct='yes' visibility='default' is-declaration-only='yes' id='f3ce86de'/>
    <class-decl name='vramp_node' size-in-bits='576' is-struct='yes' visibility='default' id='6092bb22'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='op' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='inputs' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='outputs' type-id='c85173f2' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='aliases' type-id='07b0abf1' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='shape_only' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='input_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='output_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='alias_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='shape_only_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='value_size' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_value' size-in-bits='384' is-struct='yes' visibility='default' id='8a5f54d7'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='bytes' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='alignment' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='colour' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='page' type-id='c55ab4ad' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='80f4b756' const='yes' id='b99c00c9'/>
    <pointer-type-def type-id='b99c00c9' size-in-bits='64' id='13956559'/>
    <qualified-type-def type-id='0fae2012' const='yes' id='41801ec1'/>
    <pointer-type-def type-id='41801ec1' size-in-bits='64' id='07b0abf1'/>
    <qualified-type-def type-id='6092bb22' const='yes' id='0dccdd77'/>
    <pointer-type-def type-id='0dccdd77' size-in-bits='64' id='16807967'/>
    <qualified-type-def type-id='8a5f54d7' const='yes' id='ad957bac'/>
    <pointer-type-def type-id='ad957bac' size-in-bits='64' id='c85173f2'/>
    <pointer-type-def type-id='02f12a07' size-in-bits='64' id='d3ae67af'/>
    <pointer-type-def type-id='f1520055' size-in-bits='64' id='fa4e0765'/>
    <pointer-type-def type-id='3fbb40da' size-in-bits='64' id='e0686a68'/>
    <pointer-type-def type-id='8f92235e' size-in-bits='64' id='90421557'/>
    <pointer-type-def type-id='59e04d32' size-in-bits='64' id='5b4789a0'/>
    <pointer-type-def type-id='f3ce86de' size-in-bits='64' id='8467b334'/>
    <pointer-type-def type-id='8467b334' size-in-bits='64' id='8d3ef83a'/>
    <class-decl name='arrays' is-struct='yes' visibility='default' is-declaration-only='yes' id='9421daa7'/>
    <class-decl name='key_table' is-struct='yes' visibility='default' is-declaration-only='yes' id='5c6dc85b'/>
    <function-decl name='vramp_graph_create' mangled-name='vramp_graph_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_graph_create@@VRAMP_0.1'>
      <parameter type-id='8d3ef83a' name='graph'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_graph_add_inputs' mangled-name='vramp_graph_add_inputs' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_graph_add_inputs@@VRAMP_0.1'>
      <parameter type-id='8467b334' name='graph'/>
      <parameter type-id='c85173f2' name='inputs'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='b59d7dce' name='value_size'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_graph_add_node' mangled-name='vramp_graph_add_node' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_graph_add_node@@VRAMP_0.1'>
      <parameter type-id='8467b334' name='graph'/>
      <parameter type-id='16807967' name='node'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_graph_finish' mangled-name='vramp_graph_finish' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_graph_finish@@VRAMP_0.1'>
      <parameter type-id='8467b334' name='graph'/>
      <parameter type-id='13956559' name='outputs'/>
      <parameter type-id='b59d7dce' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <class-decl name='names' is-struct='yes' visibility='default' is-declaration-only='yes' id='5a5b30c7'/>
  </abi-instr>
  <abi-instr address-size='64' path='graph.c' language='LANG_C11'>
    <class-decl name='vramp_graph_info' size-in-bits='256' is-struct='yes' visibility='default' id='38d67867'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='values' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='inputs' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='steps' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='structure' type-id='c55ab4ad' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_value_info' size-in-bits='256' is-struct='yes' visibility='default' id='adabe344'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='first' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='last' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='f3ce86de' const='yes' id='9dc7fd05'/>
    <pointer-type-def type-id='9dc7fd05' size-in-bits='64' id='90d390fd'/>
    <pointer-type-def type-id='38d67867' size-in-bits='64' id='b2564e9f'/>
    <pointer-type-def type-id='adabe344' size-in-bits='64' id='1c8f26b2'/>
    <function-decl name='vramp_graph_close' mangled-name='vramp_graph_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_graph_close@@VRAMP_0.1'>
      <parameter type-id='8467b334' name='graph'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_graph_info' mangled-name='vramp_graph_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_graph_info@@VRAMP_0.1'>
      <parameter type-id='90d390fd' name='graph'/>
      <parameter type-id='b2564e9f' name='info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_graph_find' mangled-name='vramp_graph_find' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_graph_find@@VRAMP_0.1'>
      <parameter type-id='90d390fd' name='graph'/>
      <parameter type-id='80f4b756' name='name'/>
      <parameter type-id='90421557' name='value'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_graph_value' mangled-name='vramp_graph_value' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_graph_value@@VRAMP_0.1'>
      <parameter type-id='90d390fd' name='graph'/>
      <parameter type-id='8f92235e' name='value'/>
      <parameter type-id='1c8f26b2' name='info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_graph_output_storage' mangled-name='vramp_graph_output_storage' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_graph_output_storage@@VRAMP_0.1'>
      <parameter type-id='90d390fd' name='graph'/>
      <parameter type-id='90421557' name='values'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <parameter type-id='78c01427' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='heap.c' language='LANG_C11'>
    <class-decl name='vramp_allocation' size-in-bits='320' is-struct='yes' visibility='default' id='622e1cdc'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='colour' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_heap_buffer' size-in-bits='384' is-struct='yes' visibility='default' id='9131942f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='tag' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='allocation' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='352'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_heap_event' size-in-bits='192' is-struct='yes' visibility='default' id='59106313'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='action' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='buffer' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='with' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='time' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_heap_info' size-in-bits='128' is-struct='yes' visibility='default' id='3fcfebc1'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='allocations' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='buffers' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='events' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='622e1cdc' const='yes' id='967048d9'/>
    <pointer-type-def type-id='967048d9' size-in-bits='64' id='c5c2d689'/>
    <qualified-type-def type-id='731a257c' const='yes' id='55129571'/>
    <pointer-type-def type-id='55129571' size-in-bits='64' id='47411e41'/>
    <qualified-type-def type-id='9131942f' const='yes' id='5a393b74'/>
    <pointer-type-def type-id='5a393b74' size-in-bits='64' id='661874fa'/>
    <qualified-type-def type-id='59106313' const='yes' id='02770d06'/>
    <pointer-type-def type-id='02770d06' size-in-bits='64' id='0d69bc44'/>
    <pointer-type-def type-id='622e1cdc' size-in-bits='64' id='4ae79dba'/>
    <pointer-type-def type-id='731a257c' size-in-bits='64' id='b614f5aa'/>
    <pointer-type-def type-id='b614f5aa' size-in-bits='64' id='22fe7880'/>
    <pointer-type-def type-id='9131942f' size-in-bits='64' id='2eb73507'/>
    <pointer-type-def type-id='59106313' size-in-bits='64' id='69f0e9a3'/>
    <pointer-type-def type-id='3fcfebc1' size-in-bits='64' id='2d81dcc9'/>
    <function-decl name='vramp_heap_create' mangled-name='vramp_heap_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_heap_create@@VRAMP_0.1'>
      <parameter type-id='22fe7880' name='heap'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_heap_close' mangled-name='vramp_heap_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_heap_close@@VRAMP_0.1'>
      <parameter type-id='b614f5aa' name='heap'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_heap_add_allocation' mangled-name='vramp_heap_add_allocation' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_heap_add_allocation@@VRAMP_0.1'>
      <parameter type-id='b614f5aa' name='heap'/>
      <parameter type-id='c5c2d689' name='allocation'/>
      <parameter type-id='90421557' name='index'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_heap_add_buffer' mangled-name='vramp_heap_add_buffer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_heap_add_buffer@@VRAMP_0.1'>
      <parameter type-id='b614f5aa' name='heap'/>
      <parameter type-id='661874fa' name='buffer'/>
      <parameter type-id='90421557' name='index'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_heap_record' mangled-name='vramp_heap_record' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_heap_record@@VRAMP_0.1'>
      <parameter type-id='b614f5aa' name='heap'/>
      <parameter type-id='0d69bc44' name='event'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_heap_info' mangled-name='vramp_heap_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_heap_info@@VRAMP_0.1'>
      <parameter type-id='47411e41' name='heap'/>
      <parameter type-id='2d81dcc9' name='info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_heap_allocation' mangled-name='vramp_heap_allocation' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_heap_allocation@@VRAMP_0.1'>
      <parameter type-id='47411e41' name='heap'/>
      <parameter type-id='8f92235e' name='index'/>
      <parameter type-id='4ae79dba' name='allocation'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_heap_buffer' mangled-name='vramp_heap_buffer' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_heap_buffer@@VRAMP_0.1'>
      <parameter type-id='47411e41' name='heap'/>
      <parameter type-id='8f92235e' name='index'/>
      <parameter type-id='2eb73507' name='buffer'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_heap_event' mangled-name='vramp_heap_event' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_heap_event@@VRAMP_0.1'>
      <parameter type-id='47411e41' name='heap'/>
      <parameter type-id='8f92235e' name='index'/>
      <parameter type-id='69f0e9a3' name='event'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <class-decl name='vramp_heap' is-struct='yes' visibility='default' is-declaration-only='yes' id='731a257c'/>
  </abi-instr>
  <abi-instr address-size='64' path='heap_packing.c' language='LANG_C11'>
    <function-decl name='vramp_heap_add_packing' mangled-name='vramp_heap_add_packing' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_heap_add_packing@@VRAMP_0.1'>
      <parameter type-id='b614f5aa' name='heap'/>
      <parameter type-id='242f14c5' name='buffers'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='b59d7dce' name='buffer_size'/>
      <parameter type-id='dec8315c' name='packing'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='check.c' language='LANG_C11'>
    <class-decl name='vramp_buffer' size-in-bits='576' is-struct='yes' visibility='default' id='25e01a80'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='lower' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='upper' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bytes' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='alignment' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='offset' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='gaps' type-id='7262dbd9' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='gap_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='colour' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='544'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_gap' size-in-bits='256' is-struct='yes' visibility='default' id='a0f529a2'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='lower' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='upper' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='from' type-id='9da381c4' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='to' type-id='9da381c4' visibility='default'/>
      </data-member>
    </class-decl>
    <typedef-decl name='__int64_t' type-id='95e97e5f' id='0c9942d2'/>
    <typedef-decl name='int64_t' type-id='0c9942d2' id='9da381c4'/>
    <qualified-type-def type-id='25e01a80' const='yes' id='db11e76d'/>
    <pointer-type-def type-id='db11e76d' size-in-bits='64' id='242f14c5'/>
    <qualified-type-def type-id='a0f529a2' const='yes' id='697cc049'/>
    <pointer-type-def type-id='697cc049' size-in-bits='64' id='7262dbd9'/>
    <function-decl name='vramp_pack_check' mangled-name='vramp_pack_check' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_pack_check@@VRAMP_0.1'>
      <parameter type-id='242f14c5' name='buffers'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='b59d7dce' name='buffer_size'/>
      <parameter type-id='713a56f5' name='offsets'/>
      <parameter type-id='9c313c2d' name='capacity'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='combine.c' language='LANG_C11'>
    <class-decl name='vramp_temporary' size-in-bits='384' is-struct='yes' visibility='default' id='452e4f95'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='alignment' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='colour' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='allocation' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='allocation_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='base' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <pointer-type-def type-id='452e4f95' size-in-bits='64' id='a9c3c3c5'/>
    <function-decl name='vramp_pack_combine' mangled-name='vramp_pack_combine' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_pack_combine@@VRAMP_0.1'>
      <parameter type-id='a9c3c3c5' name='temporaries'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='b59d7dce' name='temporary_size'/>
      <parameter type-id='9c313c2d' name='limit'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='pack.c' language='LANG_C11'>
    <class-decl name='vramp_pack_options' size-in-bits='256' is-struct='yes' visibility='default' id='c1b3552e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='algorithm' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='capacity' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='work_limit' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_packing_info' size-in-bits='256' is-struct='yes' visibility='default' id='28ee6a1a'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='optimal' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='lower_bound_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='arena_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='work' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='8f92235e' const='yes' id='b9930aae'/>
    <pointer-type-def type-id='b9930aae' size-in-bits='64' id='a6798dcc'/>
    <qualified-type-def type-id='c1b3552e' const='yes' id='8ba47933'/>
    <pointer-type-def type-id='8ba47933' size-in-bits='64' id='eceaa25b'/>
    <qualified-type-def type-id='f811bcc9' const='yes' id='3062529e'/>
    <pointer-type-def type-id='3062529e' size-in-bits='64' id='dec8315c'/>
    <pointer-type-def type-id='f811bcc9' size-in-bits='64' id='5069d8b1'/>
    <pointer-type-def type-id='5069d8b1' size-in-bits='64' id='319ffc01'/>
    <pointer-type-def type-id='28ee6a1a' size-in-bits='64' id='9071dd78'/>
    <function-decl name='vramp_pack' mangled-name='vramp_pack' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_pack@@VRAMP_0.1'>
      <parameter type-id='242f14c5' name='buffers'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='b59d7dce' name='buffer_size'/>
      <parameter type-id='eceaa25b' name='options'/>
      <parameter type-id='319ffc01' name='packing'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_packing_close' mangled-name='vramp_packing_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_packing_close@@VRAMP_0.1'>
      <parameter type-id='5069d8b1' name='packing'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_packing_info' mangled-name='vramp_packing_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_packing_info@@VRAMP_0.1'>
      <parameter type-id='dec8315c' name='packing'/>
      <parameter type-id='8f92235e' name='colour'/>
      <parameter type-id='9071dd78' name='info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_packing_offsets' mangled-name='vramp_packing_offsets' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_packing_offsets@@VRAMP_0.1'>
      <parameter type-id='dec8315c' name='packing'/>
      <return type-id='713a56f5'/>
    </function-decl>
    <function-decl name='vramp_packing_colours' mangled-name='vramp_packing_colours' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_packing_colours@@VRAMP_0.1'>
      <parameter type-id='dec8315c' name='packing'/>
      <parameter type-id='78c01427' name='count'/>
      <return type-id='a6798dcc'/>
    </function-decl>
    <function-decl name='vramp_packing_blame' mangled-name='vramp_packing_blame' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_packing_blame@@VRAMP_0.1'>
      <parameter type-id='dec8315c' name='packing'/>
      <parameter type-id='78c01427' name='count'/>
      <return type-id='a6798dcc'/>
    </function-decl>
    <class-decl name='vramp_packing' is-struct='yes' visibility='default' is-declaration-only='yes' id='f811bcc9'/>
  </abi-instr>
  <abi-instr address-size='64' path='peak.c' language='LANG_C11'>
    <class-decl name='vramp_peak_buffer' size-in-bits='128' is-struct='yes' visibility='default' id='8abdac48'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='buffer' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='group' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_peak_info' size-in-bits='320' is-struct='yes' visibility='default' id='9556c3fe'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='events' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='allocated_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='whole_run_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='fragmentation_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_peak_options' size-in-bits='192' is-struct='yes' visibility='default' id='e177b3f0'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='colour' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='allocation' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='timeline' type-id='5d6479ae' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='a8777255' const='yes' id='7155f2e8'/>
    <pointer-type-def type-id='7155f2e8' size-in-bits='64' id='2c4d2766'/>
    <qualified-type-def type-id='8abdac48' const='yes' id='904f288b'/>
    <pointer-type-def type-id='904f288b' size-in-bits='64' id='cd9cf573'/>
    <qualified-type-def type-id='e177b3f0' const='yes' id='a6866035'/>
    <pointer-type-def type-id='a6866035' size-in-bits='64' id='448950cd'/>
    <pointer-type-def type-id='a8777255' size-in-bits='64' id='6c326455'/>
    <pointer-type-def type-id='6c326455' size-in-bits='64' id='d25433ed'/>
    <pointer-type-def type-id='9556c3fe' size-in-bits='64' id='cb6facb4'/>
    <class-decl name='vramp_peak' is-struct='yes' visibility='default' is-declaration-only='yes' id='a8777255'/>
    <function-decl name='vramp_heap_peak' mangled-name='vramp_heap_peak' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_heap_peak@@VRAMP_0.1'>
      <parameter type-id='47411e41' name='heap'/>
      <parameter type-id='448950cd' name='options'/>
      <parameter type-id='d25433ed' name='peak'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_peak_close' mangled-name='vramp_peak_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_peak_close@@VRAMP_0.1'>
      <parameter type-id='6c326455' name='peak'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_peak_info' mangled-name='vramp_peak_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_peak_info@@VRAMP_0.1'>
      <parameter type-id='2c4d2766' name='peak'/>
      <parameter type-id='cb6facb4' name='info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_peak_buffers' mangled-name='vramp_peak_buffers' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_peak_buffers@@VRAMP_0.1'>
      <parameter type-id='2c4d2766' name='peak'/>
      <parameter type-id='78c01427' name='count'/>
      <return type-id='cd9cf573'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='plan.c' language='LANG_C11'>
    <enum-decl name='vramp_place' id='57f3dd7a'>
      <underlying-type type-id='9cac1fee'/>
      <enumerator name='VRAMP_PLACE_ARENA' value='0'/>
      <enumerator name='VRAMP_PLACE_STREAMED' value='1'/>
      <enumerator name='VRAMP_PLACE_RESIDENT' value='2'/>
      <enumerator name='VRAMP_PLACE_UNUSED' value='3'/>
      <enumerator name='VRAMP_PLACE_INPUT' value='4'/>
      <enumerator name='VRAMP_PLACE_OUTPUT' value='5'/>
      <enumerator name='VRAMP_PLACE_ALIAS' value='6'/>
    </enum-decl>
    <array-type-def dimensions='1' type-id='e21771cc' size-in-bits='384' id='d666e770'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <class-decl name='half' size-in-bits='192' is-struct='yes' visibility='default' id='e21771cc'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='graph' type-id='8467b334' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='step' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='value' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='input' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='placed' size-in-bits='320' is-struct='yes' visibility='default' id='c31ad680'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='room' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='alignment' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='slots' type-id='3fbb40da' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='place' type-id='57f3dd7a' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='saved' type-id='c894953d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='slot' size-in-bits='192' is-struct='yes' visibility='default' id='18272559'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='value' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='first' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='last' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='step_lists' size-in-bits='128' is-struct='yes' visibility='default' id='108a5529'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='slots' type-id='90421557' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='bounds' type-id='90421557' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_placement' size-in-bits='704' is-struct='yes' visibility='default' id='dcfa5341'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='place' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='value' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='source' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='colour' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='first' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='224'>
        <var-decl name='last' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='room' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='alignment' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='page' type-id='c55ab4ad' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_plan' is-struct='yes' visibility='default' is-declaration-only='yes' id='7fcb075d'/>
    <class-decl name='vramp_plan_info' size-in-bits='704' is-struct='yes' visibility='default' id='02e17cd6'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='steps' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='values' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='slots' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='forward_steps' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='forward_values' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='alignment' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='arena_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='resident_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='smallest_budget_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='streamed_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='least_streamed_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='carried' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='carried_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_plan_options' size-in-bits='640' is-struct='yes' visibility='default' id='7ff37e88'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='budget' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='algorithm' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='capacity' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='work_limit' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='alignment' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='prefetch_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='keep' type-id='13956559' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='keep_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='at_least' type-id='29a8a44e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_slot' size-in-bits='576' is-struct='yes' visibility='default' id='d1021f32'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='value' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='colour' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='first' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='last' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='offset' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='alignment' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='page' type-id='c55ab4ad' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='page_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_step' size-in-bits='512' is-struct='yes' visibility='default' id='7a7a5c04'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='op' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='inputs' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='outputs' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='starts' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='needs' type-id='a6798dcc' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='input_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='416'>
        <var-decl name='output_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='start_count' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='need_count' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='7fcb075d' const='yes' id='4a483310'/>
    <pointer-type-def type-id='4a483310' size-in-bits='64' id='29a8a44e'/>
    <qualified-type-def type-id='7ff37e88' const='yes' id='fc5c5bad'/>
    <pointer-type-def type-id='fc5c5bad' size-in-bits='64' id='cc641585'/>
    <pointer-type-def type-id='c31ad680' size-in-bits='64' id='83275946'/>
    <pointer-type-def type-id='18272559' size-in-bits='64' id='95ff5441'/>
    <pointer-type-def type-id='dcfa5341' size-in-bits='64' id='980f20a9'/>
    <pointer-type-def type-id='7fcb075d' size-in-bits='64' id='735fadad'/>
    <pointer-type-def type-id='735fadad' size-in-bits='64' id='269e2b85'/>
    <pointer-type-def type-id='02e17cd6' size-in-bits='64' id='458c6f7c'/>
    <pointer-type-def type-id='d1021f32' size-in-bits='64' id='d6867160'/>
    <pointer-type-def type-id='7a7a5c04' size-in-bits='64' id='d61c9a42'/>
    <class-decl name='vramp_heap' is-struct='yes' visibility='default' is-declaration-only='yes' id='731a257d'/>
    <class-decl name='vramp_packing' is-struct='yes' visibility='default' is-declaration-only='yes' id='f811bcca'/>
    <function-decl name='vramp_plan_create' mangled-name='vramp_plan_create' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_plan_create@@VRAMP_0.1'>
      <parameter type-id='90d390fd' name='forward'/>
      <parameter type-id='90d390fd' name='backward'/>
      <parameter type-id='cc641585' name='options'/>
      <parameter type-id='269e2b85' name='plan'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_plan_hold' mangled-name='vramp_plan_hold' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_plan_hold@@VRAMP_0.1'>
      <parameter type-id='735fadad' name='plan'/>
      <return type-id='735fadad'/>
    </function-decl>
    <function-decl name='vramp_plan_close' mangled-name='vramp_plan_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_plan_close@@VRAMP_0.1'>
      <parameter type-id='735fadad' name='plan'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_plan_fits' mangled-name='vramp_plan_fits' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_plan_fits@@VRAMP_0.1'>
      <parameter type-id='29a8a44e' name='plan'/>
      <parameter type-id='90d390fd' name='forward'/>
      <parameter type-id='90d390fd' name='backward'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_plan_info' mangled-name='vramp_plan_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_plan_info@@VRAMP_0.1'>
      <parameter type-id='29a8a44e' name='plan'/>
      <parameter type-id='458c6f7c' name='info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_plan_arena' mangled-name='vramp_plan_arena' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_plan_arena@@VRAMP_0.1'>
      <parameter type-id='29a8a44e' name='plan'/>
      <parameter type-id='8f92235e' name='colour'/>
      <parameter type-id='9071dd78' name='info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_plan_heap' mangled-name='vramp_plan_heap' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_plan_heap@@VRAMP_0.1'>
      <parameter type-id='29a8a44e' name='plan'/>
      <return type-id='47411e41'/>
    </function-decl>
    <function-decl name='vramp_plan_step' mangled-name='vramp_plan_step' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_plan_step@@VRAMP_0.1'>
      <parameter type-id='29a8a44e' name='plan'/>
      <parameter type-id='8f92235e' name='index'/>
      <parameter type-id='d61c9a42' name='step'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_plan_slot' mangled-name='vramp_plan_slot' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_plan_slot@@VRAMP_0.1'>
      <parameter type-id='29a8a44e' name='plan'/>
      <parameter type-id='8f92235e' name='index'/>
      <parameter type-id='d6867160' name='slot'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_plan_value' mangled-name='vramp_plan_value' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_plan_value@@VRAMP_0.1'>
      <parameter type-id='29a8a44e' name='plan'/>
      <parameter type-id='8f92235e' name='value'/>
      <parameter type-id='8f92235e' name='step'/>
      <parameter type-id='980f20a9' name='placement'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_plan_find' mangled-name='vramp_plan_find' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_plan_find@@VRAMP_0.1'>
      <parameter type-id='29a8a44e' name='plan'/>
      <parameter type-id='80f4b756' name='name'/>
      <parameter type-id='90421557' name='value'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='sources.c' language='LANG_C11'>
    <function-decl name='vramp_graph_sources' mangled-name='vramp_graph_sources' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_graph_sources@@VRAMP_0.1'>
      <parameter type-id='90d390fd' name='graph'/>
      <parameter type-id='8f92235e' name='value'/>
      <parameter type-id='90421557' name='sources'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <parameter type-id='78c01427' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='prepare.c' language='LANG_C11'>
    <class-decl name='vramp_program' is-struct='yes' visibility='default' is-declaration-only='yes' id='505e5986'/>
    <class-decl name='vramp_program_key' size-in-bits='192' is-struct='yes' visibility='default' id='57027122'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='id' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='scope' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='variant' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_program_options' size-in-bits='128' is-struct='yes' visibility='default' id='9e9c0c7f'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='plan' type-id='cc641585' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_run' is-struct='yes' visibility='default' is-declaration-only='yes' id='2d61cc2f'/>
    <class-decl name='__anonymous_struct__' size-in-bits='128' is-struct='yes' is-anonymous='yes' visibility='default' id='e7f43f83'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='tqe_next' type-id='e5f51c8c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='tqe_prev' type-id='a6dc1952' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='505e5986' const='yes' id='9e9c7c79'/>
    <pointer-type-def type-id='9e9c7c79' size-in-bits='64' id='0357b6a9'/>
    <qualified-type-def type-id='9e9c0c7f' const='yes' id='1fafb15c'/>
    <pointer-type-def type-id='1fafb15c' size-in-bits='64' id='57945cc2'/>
    <pointer-type-def type-id='505e5986' size-in-bits='64' id='e5f51c8c'/>
    <pointer-type-def type-id='e5f51c8c' size-in-bits='64' id='a6dc1952'/>
    <class-decl name='program_table' is-struct='yes' visibility='default' is-declaration-only='yes' id='f55235a9'/>
    <function-decl name='vramp_program_plan' mangled-name='vramp_program_plan' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_program_plan@@VRAMP_0.1'>
      <parameter type-id='0357b6a9' name='program'/>
      <return type-id='29a8a44e'/>
    </function-decl>
    <function-decl name='vramp_program_prepare' mangled-name='vramp_program_prepare' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_program_prepare@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='57027122' name='key'/>
      <parameter type-id='90d390fd' name='forward'/>
      <parameter type-id='90d390fd' name='backward'/>
      <parameter type-id='57945cc2' name='options'/>
      <parameter type-id='a6dc1952' name='program'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='run.c' language='LANG_C11'>
    <class-decl name='vramp_run_options' size-in-bits='256' is-struct='yes' visibility='default' id='cb91622e'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='timeout_ms' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='stream' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='colour_bases' type-id='713a56f5' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='colour_count' type-id='b59d7dce' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='2d61cc2f' const='yes' id='d5382690'/>
    <pointer-type-def type-id='d5382690' size-in-bits='64' id='6164f6ce'/>
    <qualified-type-def type-id='cb91622e' const='yes' id='b4273f2d'/>
    <pointer-type-def type-id='b4273f2d' size-in-bits='64' id='a0c83805'/>
    <pointer-type-def type-id='2d61cc2f' size-in-bits='64' id='f2257957'/>
    <pointer-type-def type-id='f2257957' size-in-bits='64' id='adfe3fc7'/>
    <function-decl name='vramp_run_begin' mangled-name='vramp_run_begin' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_run_begin@@VRAMP_0.1'>
      <parameter type-id='e5f51c8c' name='program'/>
      <parameter type-id='a0c83805' name='options'/>
      <parameter type-id='adfe3fc7' name='run'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_run_step' mangled-name='vramp_run_step' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_run_step@@VRAMP_0.1'>
      <parameter type-id='f2257957' name='run'/>
      <parameter type-id='8f92235e' name='step'/>
      <parameter type-id='5d6479ae' name='addresses'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_run_address' mangled-name='vramp_run_address' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_run_address@@VRAMP_0.1'>
      <parameter type-id='6164f6ce' name='run'/>
      <parameter type-id='8f92235e' name='value'/>
      <parameter type-id='5d6479ae' name='address'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_run_end' mangled-name='vramp_run_end' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_run_end@@VRAMP_0.1'>
      <parameter type-id='f2257957' name='run'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='table.c' language='LANG_C11'>
    <class-decl name='vramp_programs_stats' size-in-bits='448' is-struct='yes' visibility='default' id='4a9fc463'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='programs' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='limit' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='hits' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='misses' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='replans' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='evictions' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <pointer-type-def type-id='4a9fc463' size-in-bits='64' id='7e7e4db3'/>
    <class-decl name='learner' is-struct='yes' visibility='default' is-declaration-only='yes' id='0cd9bfdf'/>
    <class-decl name='publisher' is-struct='yes' visibility='default' is-declaration-only='yes' id='3e258888'/>
    <class-decl name='recorder' is-struct='yes' visibility='default' is-declaration-only='yes' id='6c760b74'/>
    <class-decl name='vramp_device' is-struct='yes' visibility='default' is-declaration-only='yes' id='8a2ce96a'/>
    <function-decl name='vramp_program_close' mangled-name='vramp_program_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_program_close@@VRAMP_0.1'>
      <parameter type-id='e5f51c8c' name='program'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_program_lookup' mangled-name='vramp_program_lookup' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_program_lookup@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='57027122' name='key'/>
      <parameter type-id='a6dc1952' name='program'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_programs_set_limit' mangled-name='vramp_programs_set_limit' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_programs_set_limit@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='b59d7dce' name='limit'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_programs_clear' mangled-name='vramp_programs_clear' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_programs_clear@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_programs_stats' mangled-name='vramp_programs_stats' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_programs_stats@@VRAMP_0.1'>
      <parameter type-id='07edd5b2' name='cache'/>
      <parameter type-id='7e7e4db3' name='stats'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='replay.c' language='LANG_C11'>
    <class-decl name='vramp_replay_options' size-in-bits='320' is-struct='yes' visibility='default' id='0f08a5f4'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='budget' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='policy' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='seed' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='spared_pages' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_replay_stats' size-in-bits='640' is-struct='yes' visibility='default' id='3ca1f5b9'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='hits' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='misses' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='misses_oversized' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='misses_resized' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='evictions' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='bytes_uploaded' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='bytes_moved_on_device' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='mean_resident' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='least_resident' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_request' size-in-bits='256' is-struct='yes' visibility='default' id='b7d5a3bb'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='page' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='parent' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='next_use' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='770e56e1' const='yes' id='7b0c3660'/>
    <pointer-type-def type-id='7b0c3660' size-in-bits='64' id='fe39767e'/>
    <qualified-type-def type-id='0f08a5f4' const='yes' id='6567e3bd'/>
    <pointer-type-def type-id='6567e3bd' size-in-bits='64' id='398b46b5'/>
    <qualified-type-def type-id='b7d5a3bb' const='yes' id='9ab91a08'/>
    <pointer-type-def type-id='9ab91a08' size-in-bits='64' id='b3642386'/>
    <pointer-type-def type-id='770e56e1' size-in-bits='64' id='3fece129'/>
    <pointer-type-def type-id='3fece129' size-in-bits='64' id='a4e637b9'/>
    <pointer-type-def type-id='3ca1f5b9' size-in-bits='64' id='a3d2b391'/>
    <class-decl name='vramp_replay' is-struct='yes' visibility='default' is-declaration-only='yes' id='770e56e1'/>
    <function-decl name='vramp_replay_open' mangled-name='vramp_replay_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_replay_open@@VRAMP_0.1'>
      <parameter type-id='398b46b5' name='user_options'/>
      <parameter type-id='a4e637b9' name='result'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_replay_close' mangled-name='vramp_replay_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_replay_close@@VRAMP_0.1'>
      <parameter type-id='3fece129' name='replay'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_replay_feed' mangled-name='vramp_replay_feed' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_replay_feed@@VRAMP_0.1'>
      <parameter type-id='3fece129' name='replay'/>
      <parameter type-id='b3642386' name='requests'/>
      <parameter type-id='b59d7dce' name='count'/>
      <parameter type-id='b59d7dce' name='request_size'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_replay_stats' mangled-name='vramp_replay_stats' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_replay_stats@@VRAMP_0.1'>
      <parameter type-id='fe39767e' name='replay'/>
      <parameter type-id='a3d2b391' name='stats'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='inspect.c' language='LANG_C11'>
    <class-decl name='vramp_store_info' size-in-bits='640' is-struct='yes' visibility='default' id='364c9394'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='version' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='store_namespace' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='budget_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='file_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='pages' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='page_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='damaged_records' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='has_writer' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='kept_pages' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='kept_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_store_page' size-in-bits='320' is-struct='yes' visibility='default' id='801ff3b3'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='runs' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='key' type-id='c55ab4ad' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='kept' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='288'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='9f5f22a7' const='yes' id='32b9db10'/>
    <pointer-type-def type-id='32b9db10' size-in-bits='64' id='14941c4e'/>
    <pointer-type-def type-id='9f5f22a7' size-in-bits='64' id='cc37bc2f'/>
    <pointer-type-def type-id='cc37bc2f' size-in-bits='64' id='80bcfbdf'/>
    <pointer-type-def type-id='364c9394' size-in-bits='64' id='155a0b82'/>
    <pointer-type-def type-id='801ff3b3' size-in-bits='64' id='817b85b3'/>
    <class-decl name='vramp_store' is-struct='yes' visibility='default' is-declaration-only='yes' id='9f5f22a7'/>
    <function-decl name='vramp_store_clear' mangled-name='vramp_store_clear' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_store_clear@@VRAMP_0.2'>
      <parameter type-id='80f4b756' name='path'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_store_open' mangled-name='vramp_store_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_store_open@@VRAMP_0.1'>
      <parameter type-id='80f4b756' name='path'/>
      <parameter type-id='80bcfbdf' name='result'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_store_close' mangled-name='vramp_store_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_store_close@@VRAMP_0.1'>
      <parameter type-id='cc37bc2f' name='store'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_store_info' mangled-name='vramp_store_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_store_info@@VRAMP_0.1'>
      <parameter type-id='14941c4e' name='store'/>
      <parameter type-id='155a0b82' name='info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_store_page' mangled-name='vramp_store_page' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_store_page@@VRAMP_0.1'>
      <parameter type-id='14941c4e' name='store'/>
      <parameter type-id='9c313c2d' name='index'/>
      <parameter type-id='817b85b3' name='result'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_store_check' mangled-name='vramp_store_check' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_store_check@@VRAMP_0.1'>
      <parameter type-id='14941c4e' name='store'/>
      <parameter type-id='9c313c2d' name='index'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='names.c' language='LANG_C11'>
    <function-decl name='vramp_trace_kind_name' mangled-name='vramp_trace_kind_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_trace_kind_name@@VRAMP_0.1'>
      <parameter type-id='8f92235e' name='kind'/>
      <return type-id='80f4b756'/>
    </function-decl>
    <function-decl name='vramp_trace_reason_name' mangled-name='vramp_trace_reason_name' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_trace_reason_name@@VRAMP_0.1'>
      <parameter type-id='8f92235e' name='reason'/>
      <return type-id='80f4b756'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='reader.c' language='LANG_C11'>
    <class-decl name='vramp_trace_event' size-in-bits='704' is-struct='yes' visibility='default' id='fbaab494'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='kind' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='tier' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='reason' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='page' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='owner' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='time_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='duration_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='address' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='previous_address' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='resident_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='value' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_trace_info' size-in-bits='960' is-struct='yes' visibility='default' id='ec2777c0'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='flags' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='version' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='pid' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='error' type-id='3ff5601b' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='160'>
        <var-decl name='pages' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='device' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='policy' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='seed' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='spared_pages' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='480'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='opened_unix_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='first_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='last_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='events' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='events_lost' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='unnamed_bytes' type-id='c1c22e6c' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_trace_page' size-in-bits='448' is-struct='yes' visibility='default' id='01163097'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='kind' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='key' type-id='c55ab4ad' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='label' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='tier_bytes' type-id='c1c22e6c' visibility='default'/>
      </data-member>
    </class-decl>
    <array-type-def dimensions='1' type-id='9c313c2d' size-in-bits='128' id='c1c22e6c'>
      <subrange length='2' type-id='f0981eeb' id='52efc4ef'/>
    </array-type-def>
    <qualified-type-def type-id='3baef16b' const='yes' id='aded5b84'/>
    <pointer-type-def type-id='aded5b84' size-in-bits='64' id='7aa752ea'/>
    <pointer-type-def type-id='3baef16b' size-in-bits='64' id='d3f8029b'/>
    <pointer-type-def type-id='d3f8029b' size-in-bits='64' id='606c3ca3'/>
    <pointer-type-def type-id='fbaab494' size-in-bits='64' id='86fc18e2'/>
    <pointer-type-def type-id='ec2777c0' size-in-bits='64' id='942517b6'/>
    <pointer-type-def type-id='01163097' size-in-bits='64' id='4b636bef'/>
    <class-decl name='vramp_trace' is-struct='yes' visibility='default' is-declaration-only='yes' id='3baef16b'/>
    <function-decl name='vramp_trace_rewind' mangled-name='vramp_trace_rewind' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_trace_rewind@@VRAMP_0.1'>
      <parameter type-id='d3f8029b' name='trace'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_trace_open' mangled-name='vramp_trace_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_trace_open@@VRAMP_0.1'>
      <parameter type-id='80f4b756' name='path'/>
      <parameter type-id='606c3ca3' name='result'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_trace_close' mangled-name='vramp_trace_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_trace_close@@VRAMP_0.1'>
      <parameter type-id='d3f8029b' name='trace'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_trace_info' mangled-name='vramp_trace_info' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_trace_info@@VRAMP_0.1'>
      <parameter type-id='7aa752ea' name='trace'/>
      <parameter type-id='942517b6' name='info'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_trace_page' mangled-name='vramp_trace_page' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_trace_page@@VRAMP_0.1'>
      <parameter type-id='7aa752ea' name='trace'/>
      <parameter type-id='8f92235e' name='page'/>
      <parameter type-id='4b636bef' name='result'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_trace_read' mangled-name='vramp_trace_read' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_trace_read@@VRAMP_0.1'>
      <parameter type-id='d3f8029b' name='trace'/>
      <parameter type-id='86fc18e2' name='events'/>
      <parameter type-id='b59d7dce' name='capacity'/>
      <parameter type-id='b59d7dce' name='event_size'/>
      <parameter type-id='78c01427' name='count'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
  <abi-instr address-size='64' path='status.c' language='LANG_C11'>
    <class-decl name='vramp_stats' size-in-bits='3200' is-struct='yes' visibility='default' id='a0d1128d'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='fallbacks' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='io' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='96'>
        <var-decl name='reserved' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='pages' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='hits' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='misses' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='misses_prefetched' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='host_hits' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='prefetches_dropped' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='failed_loads' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='evictions' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='host_evictions' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='bytes_evicted' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='bytes_read' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='bytes_read_direct' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='896'>
        <var-decl name='bytes_uploaded' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='960'>
        <var-decl name='bytes_downloaded' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1024'>
        <var-decl name='bytes_moved_on_device' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1088'>
        <var-decl name='device_budget_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1152'>
        <var-decl name='device_arena_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1216'>
        <var-decl name='device_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='peak_device_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='device_pinned_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='host_budget_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1472'>
        <var-decl name='host_arena_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1536'>
        <var-decl name='host_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1600'>
        <var-decl name='peak_host_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1664'>
        <var-decl name='host_pinned_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1728'>
        <var-decl name='groups' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1792'>
        <var-decl name='group_hits' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1856'>
        <var-decl name='group_misses' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1920'>
        <var-decl name='group_evictions' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1984'>
        <var-decl name='leases' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2048'>
        <var-decl name='waiters' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2112'>
        <var-decl name='stall_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2176'>
        <var-decl name='write_backs' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2240'>
        <var-decl name='discards' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2304'>
        <var-decl name='device_dirty_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2368'>
        <var-decl name='host_dirty_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2432'>
        <var-decl name='tickets' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2496'>
        <var-decl name='bytes_put' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2560'>
        <var-decl name='bytes_got' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2624'>
        <var-decl name='store_hits' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2688'>
        <var-decl name='store_misses' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2752'>
        <var-decl name='store_errors' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2816'>
        <var-decl name='bytes_stored' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2880'>
        <var-decl name='bytes_fetched' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='2944'>
        <var-decl name='store_budget_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3008'>
        <var-decl name='store_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3072'>
        <var-decl name='store_pages' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='3136'>
        <var-decl name='stream_stall_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_status_cache' size-in-bits='1472' is-struct='yes' visibility='default' id='bea61d45'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='state' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='path' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='problem' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='name' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='program' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='device' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='device_description' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='device_uuid' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='id' type-id='80f4b756' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='576'>
        <var-decl name='pid' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='608'>
        <var-decl name='own_pid' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='uid' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='672'>
        <var-decl name='owners' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='704'>
        <var-decl name='opened_unix_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='768'>
        <var-decl name='updated_unix_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='832'>
        <var-decl name='recent' type-id='a44396be' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1280'>
        <var-decl name='longest_wait_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1344'>
        <var-decl name='oldest_lease_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='1408'>
        <var-decl name='oldest_lease_owner' type-id='80f4b756' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_status_owner' size-in-bits='704' is-struct='yes' visibility='default' id='63eb1234'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='size' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='32'>
        <var-decl name='owners' type-id='8f92235e' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='name' type-id='36d7f119' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='448'>
        <var-decl name='leased_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='512'>
        <var-decl name='pinned_bytes' type-id='c1c22e6c' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='640'>
        <var-decl name='reserved_bytes' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <class-decl name='vramp_status_recent' size-in-bits='448' is-struct='yes' visibility='default' id='a44396be'>
      <data-member access='public' layout-offset-in-bits='0'>
        <var-decl name='duration_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='64'>
        <var-decl name='hits' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='128'>
        <var-decl name='misses' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='192'>
        <var-decl name='bytes_read' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='256'>
        <var-decl name='bytes_uploaded' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='320'>
        <var-decl name='bytes_downloaded' type-id='9c313c2d' visibility='default'/>
      </data-member>
      <data-member access='public' layout-offset-in-bits='384'>
        <var-decl name='stall_ns' type-id='9c313c2d' visibility='default'/>
      </data-member>
    </class-decl>
    <qualified-type-def type-id='1f11ceb8' const='yes' id='63714e01'/>
    <pointer-type-def type-id='63714e01' size-in-bits='64' id='b65e0db1'/>
    <pointer-type-def type-id='a0d1128d' size-in-bits='64' id='146e07cd'/>
    <pointer-type-def type-id='1f11ceb8' size-in-bits='64' id='18d5c54e'/>
    <pointer-type-def type-id='18d5c54e' size-in-bits='64' id='7c85bc6c'/>
    <pointer-type-def type-id='bea61d45' size-in-bits='64' id='c58b8435'/>
    <pointer-type-def type-id='63eb1234' size-in-bits='64' id='8bf917c2'/>
    <class-decl name='vramp_status' is-struct='yes' visibility='default' is-declaration-only='yes' id='1f11ceb8'/>
    <function-decl name='vramp_status_open' mangled-name='vramp_status_open' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_status_open@@VRAMP_0.1'>
      <parameter type-id='80f4b756' name='folder'/>
      <parameter type-id='7c85bc6c' name='result'/>
      <parameter type-id='78c01427' name='caches'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_status_close' mangled-name='vramp_status_close' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_status_close@@VRAMP_0.1'>
      <parameter type-id='18d5c54e' name='status'/>
      <return type-id='48b5725f'/>
    </function-decl>
    <function-decl name='vramp_status_cache' mangled-name='vramp_status_cache' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_status_cache@@VRAMP_0.1'>
      <parameter type-id='b65e0db1' name='status'/>
      <parameter type-id='b59d7dce' name='index'/>
      <parameter type-id='c58b8435' name='cache'/>
      <parameter type-id='146e07cd' name='stats'/>
      <return type-id='95e97e5e'/>
    </function-decl>
    <function-decl name='vramp_status_owner' mangled-name='vramp_status_owner' visibility='default' binding='global' size-in-bits='64' elf-symbol-id='vramp_status_owner@@VRAMP_0.1'>
      <parameter type-id='b65e0db1' name='status'/>
      <parameter type-id='b59d7dce' name='cache'/>
      <parameter type-id='b59d7dce' name='index'/>
      <parameter type-id='8bf917c2' name='owner'/>
      <return type-id='95e97e5e'/>
    </function-decl>
  </abi-instr>
</abi-corpus>
