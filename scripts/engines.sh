# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Part of ./dev: the adapters' tests against the real vLLM, SGLang and LMCache.

# The engines pin their own PyTorch. It takes 7 GB, so checkouts may share one.
engines_venv=$(realpath -m "${VRAMP_ENGINES_VENV:-$venv-engines}")

install_engines() {
	local into=(pip install --python "$engines_venv") lists=$root/tests/engines

	say "installing the engines in $engines_venv"
	{ [[ -x $engines_venv/bin/python ]] || uv venv --python "$venv/bin/python" "$engines_venv"; } &&
		uv "${into[@]}" --requirements "$lists/requirements.txt" \
			--excludes "$lists/requirements-left-out.txt" &&
		uv "${into[@]}" --no-deps --requirements "$lists/requirements-no-deps.txt" && return
	die "the engines could not be installed"
}

# Fetches the tests' model and compiles the modules that vLLM imports, which is most of a first run.
# It needs no build, and writes nothing in the source folders.
prepare_engines() {
	local copy=$engines_venv/harness

	install_engines
	mkdir -p "$copy" && cp -r "$root"/tests/engines/{conftest.py,vllm_engine.py,cpu_shim*} "$copy"
	quietly env -C "$copy" "$engines_venv/bin/python" -c \
		'import conftest, vllm_engine; vllm_engine.Engine().ready().stop()' ||
		die "vLLM could not be started"
}

# Arguments go to pytest. tests/engines/conftest.py sets the engines' environment.
check_engines() {
	(($#)) || set -- --numprocesses 2 --dist worksteal
	install_engines
	install_wheel "$engines_venv"
	run_pytest "$engines_venv" --override-ini testpaths=tests/engines "$@"
}

bench_engines() {
	install_engines
	install_wheel "$engines_venv"
	"$engines_venv/bin/python" "$root/tests/engines/bench.py" "$@"
}
