# SPDX-License-Identifier: MIT
# shellcheck shell=bash
# Inputs for the tests of vramp peak and vramp report.
# shellcheck source=tests/command/lib.sh
. "$(dirname "${BASH_SOURCE[0]}")/../command/lib.sh"

snapshot() {
	python3 "$source_root/tests/peak/snapshot.py" "$@"
}

hlo() {
	python3 "$source_root/tests/peak/hlo.py" "$@" >hlo.pb
}

# Its peak is 4096 bytes, first reached by its third block. It then runs out of memory.
events() {
	cat <<-'END'
		segment_map 1048576 8192
		alloc 1048576 1000 a.cpp:0 site-packages/torch/nn.py:5 site-packages/hub/llama.py:7 train.py:10
		alloc 1049600 96 train.py:10
		segment_map 1056768 8192
		alloc 1050624 3000 train.py:20
		free_requested 1050624 3000 train.py:30
		alloc 1054720 3000 train.py:40
		free_completed 1050624 3000 train.py:30
		free_requested 1048576 1000 train.py:30
		free_completed 1048576 1000 train.py:30
		segment_unmap 1060864 4096
		oom 77 1000000 train.py:50
	END
}

# A trace of three passes over a model in half its size. ./stream.json is that run's report.
record() {
	"$vramp" sample model.safetensors --size 16MiB >/dev/null
	"$vramp" stream model.safetensors --device host --budget 50% --passes 3 --trace run.trace \
		--json >stream.json
}
