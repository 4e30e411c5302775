# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2016,SC2034,SC2154
# Part of a bundle's `run`: its steps. The step a-b is the function step_a_b.

steps=()
declare -A about

define_step() {
	steps+=("$1")
	about[$1]=$2
}

# The most valuable first.
define_step stream "the main job, verified; again without batch copies, and without VMM"
define_step ordering "kernels on leased pages, under eviction and before write-back"
define_step torch "generate(), the dense model's benchmark, and the Python tests"
define_step bench "vramp bench: link, scatter, cold, overtake, steady and kv"
define_step scatter "strided and small pieces, through 2-D copies and the scatter kernel"
define_step floor "passes over Llama-3-8B's shape with kernels, beside their floor"
define_step capture "leases and paging in CUDA graphs"
define_step dma-buf "exporting pages as dma-bufs"
define_step conformance "the conformance suites"
define_step habits "the automatic budget, rows, blocks, edits, saving and a sample of architectures"
define_step experts "the benchmark of a mixture of experts"
define_step compiled "the benchmark of compiled experts, and the tests of torch.compile"
define_step quantised "the benchmark and the tests of quantised checkpoints"
define_step pipeline "the benchmark of a diffusion pipeline of Flux's shape"
define_step diffusers "the tests of diffusion pipelines"
define_step compute-sanitizer "the main job, the kernels and put and get under memcheck"
define_step load "loading a checkpoint, beside safetensors"
define_step costs "the rest of vramp bench: hits, memory, replay, packing and traces"

# sized QUICK FULL
sized() {
	if $quick; then echo "$1"; else echo "$2"; fi
}

# write_sample SIZE: sets `main_job` to the arguments that stream it.
write_sample() {
	main_job=(stream "$scratch/sample.safetensors" --device "$device" --budget 50% --passes 4)
	timeout --foreground "$step_limit" "${vramp[@]}" sample "${main_job[1]}" --size "$1" 2>&1 |
		log && return
	conclude sample failed "it could not be written in $folder"
	return 1
}

# Names the paths that ran, and fails a run that was to take the path `fallback` and did not.
judge_stream() {
	[[ $verdict == passed ]] || return
	note=$(jq -r '"I/O by \(.io); slower paths: \(.fallbacks | join(", ") | sub("^$"; "none"))"' \
		"$report") && [[ $note == *"${fallback-}"* ]] || verdict=failed
}

# A GPU's name tells whether its memory is the host's, apart from the driver's own word.
judge_tiers() {
	local shared='GB10|Orin|Thor|Xavier|Tegra' tiers

	[[ $verdict == passed ]] || return
	tiers=$(jq .tiers "$report")
	note="$tiers on $description"
	if [[ $tiers == 1 ]]; then
		[[ $(jq '.host_hits == 0 and .peak_host_bytes <= 33554432' "$report") == true ]] ||
			verdict=failed note="there is one, but it keeps host copies"
	elif [[ $device == host || $description =~ $shared ]]; then
		verdict=failed note="$description shares the host's memory, and that was not detected"
	fi
}

step_stream() {
	local main_job fallback judge=judge_stream share=20 stdout=$report

	write_sample "$(sized 32MiB 4GiB)" || return
	check verified "${vramp[@]}" "${main_job[@]}" --json --verify
	if [[ $device == cuda:* ]]; then
		for fallback in no_batch_copy no_vmm; do
			check "verified, VRAMP_${fallback^^}=1" env "VRAMP_${fallback^^}=1" \
				"${vramp[@]}" "${main_job[@]}" --json --verify
		done
	fi
	judge=judge_tiers check tiers "${vramp[@]}" "${main_job[@]}" --json --passes 2
	# Hashing is slower than the link.
	fallback='' check timed "${vramp[@]}" "${main_job[@]}" --json
}

# time_passes SHAPE SIZE: compute is a share of the link's time for the bytes over the budget.
time_passes() {
	local model=$scratch/$1.safetensors row budget part ns link_ns stdout=$report share=20
	local job=("${vramp[@]}" stream "$model" --device "$device" --json)

	stdout='' check "writing $1" "${vramp[@]}" sample "$model" --shape "$1" --size "$2" &&
		check "the link, for $1" "${job[@]}" --budget 50% --compute 0 --passes 1 || return
	link_ns=$(jq '.model_bytes / .link_bytes_per_second * 1e9' "$scratch/report.json")
	for row in "50 0.3" "50 1.4" "80 0.7"; do
		read -r budget part <<<"$row"
		ns=$(jq -n "$link_ns * (100 - $budget) / 100 * $part | round")
		check "$1 at $budget%, compute $part" "${job[@]}" --budget "$budget%" \
			--compute "${ns}ns" --passes "$(sized 3 7)"
	done
	rm "$model"
}

step_floor() {
	time_passes llama-layers "$(sized 16MiB 13313MiB)"
	time_passes llama "$(sized 16MiB 15317MiB)"
}

# Suites write their files in the current folder.
run_suite() {
	check "${1##*/}" env -C "$scratch" "${loader[@]}" "$1"
}

step_ordering() {
	run_suite "$bundle/gpu/ordering"
}

step_scatter() {
	run_suite "$bundle/gpu/scatter"
}

step_capture() {
	run_suite "$bundle/gpu/capture"
}

step_dma_buf() {
	run_suite "$bundle/gpu/dma-buf"
}

step_conformance() {
	local suite

	unpack suites || return
	for suite in "$scratch"/suites/*; do
		share=30 run_suite "$suite"
	done
}

# benchmarks NAME...
benchmarks() {
	local name flags=(--device "$device" --dir "$scratch" --output "$report")

	! $quick || flags+=(--quick)
	for name; do
		share=50 check "$name" "${vramp[@]}" bench "${flags[@]}" "$name"
	done
}

step_bench() {
	unpack fio
	BUNDLE_LIB=$bundle/lib PATH=$scratch/fio/bin:$PATH \
		benchmarks link scatter cold overtake steady kv
}

step_costs() {
	benchmarks hit memory bookkeeping scale trace prepare replay packing snapshot
}

has_torch() {
	if ! find_torch; then
		conclude PyTorch skipped "python3 lacks torch, transformers or accelerate; use --python"
		return 1
	fi
	unpack python
}

# torch_benchmarks JOB...
torch_benchmarks() {
	local flags=(--device "$torch_device" --dir "$scratch" --output "$report")

	! $quick || flags+=(--quick)
	check "$*" "${torch_python[@]}" -m vramp.torch.bench "${flags[@]}" "$@"
}

habits=("$bundle"/tests/python/test_{auto,pieces,habits,saving,architectures}.py)
quantised=("$bundle"/tests/python/test_{quantised*,pointers}.py)
compiling=$bundle/tests/python/test_compile.py
diffusion=()
for file in "$bundle"/tests/python/test_*.py; do
	[[ ! -e $file || $(<"$file") != *"from pipelines import"* ]] || diffusion+=("$file")
done

# python_tests QUICK-SELECTION PYTEST-ARGUMENT...
python_tests() {
	unpack pytest || return
	# One test wants the command beside Python, where only pip puts it.
	check "tests on $torch_device" "${torch_python[@]}" -m pytest -v -p no:cacheprovider \
		-p tell_at_once --tb short -o faulthandler_timeout=60 -m "not published" \
		-k "$(sized "($1) and" "") not test_the_command_is" "${@:2}"
}

step_torch() {
	has_torch || return
	share=65 torch_benchmarks generate dense
	python_tests "test_cache or generated_models" "$bundle/tests/python" "--ignore=$compiling" \
		"${habits[@]/#/--ignore=}" "${quantised[@]/#/--ignore=}" "${diffusion[@]/#/--ignore=}"
}

step_habits() {
	has_torch && python_tests "its_own_row or is_the_default" "${habits[@]}"
}

step_experts() {
	has_torch && torch_benchmarks moe
}

step_compiled() {
	has_torch || return
	share=65 torch_benchmarks compiled
	python_tests "gives_its_memory_back" "$compiling"
}

step_quantised() {
	local forms=()

	has_torch && unpack gguf || return
	# Each form starts a Python of its own. This one also tries the library that travels.
	! $quick || $gpu || forms=(--forms q4_k)
	share=65 torch_benchmarks quantised "${forms[@]}"
	python_tests "(ordinary_tokens and mxfp4) or an_address_holds" "${quantised[@]}"
}

has_diffusers() {
	has_torch && unpack diffusers || return
	# tomllib came with Python 3.11.
	can_import "${torch_python[@]}" "PIL requests tomllib" && return
	conclude diffusers skipped "it needs Python 3.11, Pillow and requests"
	return 1
}

step_pipeline() {
	has_diffusers && torch_benchmarks pipeline
}

step_diffusers() {
	has_diffusers && unpack gguf &&
		python_tests "images_are_the_resident and flux" "${diffusion[@]}"
}

step_load() {
	has_torch && torch_benchmarks load
}

# Only the tool's own word that it found nothing is a pass.
judge_sanitizer() {
	local text

	text=$(<"$output")
	if [[ $text == *"Device not supported"* ]]; then
		verdict=skipped note="the tool does not support this device"
	elif ! $gpu && [[ $text == *"before first instrumented API call"* ]]; then
		verdict=skipped note="the tool needs NVIDIA's driver and a GPU"
	elif [[ $text != *"ERROR SUMMARY: 0 errors"* ]]; then
		verdict=failed note="status $status: $(tail -n 1 "$output")"
	elif [[ $verdict == skipped ]]; then
		note="no errors, but the program skipped: ${text##*skipped: }" note=${note%%$'\n'*}
	else
		judge_cases
	fi
}

step_compute_sanitizer() {
	local main_job sanitizer suite judge=judge_sanitizer share=30

	if ! find_sanitizer; then
		conclude memcheck skipped "compute-sanitizer is not on the PATH, or in CUDA_HOME"
		return
	fi
	write_sample "$(sized 32MiB 256MiB)" &&
		check stream "${sanitizer[@]}" "$bundle/bin/vramp" "${main_job[@]}" --verify
	for suite in "$bundle"/gpu/*; do
		check "${suite##*/}" "${sanitizer[@]}" "$suite"
	done
	check kv "${sanitizer[@]}" "$bundle/bin/vramp" bench --quick --device "$device" kv
}
