# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Part of ./dev: the Python package's wheel, and its checks.

# It takes 6 GB, so checkouts may share one.
venv=$(realpath -m "${VRAMP_VENV:-$root/build-deps/venv}")
# What a typical GPU server has, with tests/python/requirements-oldest.txt.
oldest_venv=$venv-oldest
oldest_python=3.12
wheel_tools=('setuptools>=77' patchelf auditwheel)

install_python() {
	if ! python3 -c 'import ensurepip' 2>/dev/null || [[ ! -e $(python_headers)/Python.h ]]; then
		install_packages python3-dev python3-venv
	fi
}

python_headers() {
	python3 -c 'import sysconfig; print(sysconfig.get_path("include"))'
}

# uv installs PyTorch's 3 GB several times faster than pip does.
make_venv() {
	[[ ! -x $venv/bin/uv ]] || return 0
	install_python
	say "making a virtual environment in $venv"
	quietly python3 -m venv "$venv" && quietly "$venv/bin/python" -m pip install uv && return
	die "the virtual environment could not be made"
}

uv() {
	PATH=$venv/bin:$PATH VIRTUAL_ENV=$venv quietly "$venv/bin/uv" "$@"
}

# uv downloads that Python if the machine lacks it. pyenv hides a version unless it is named.
make_oldest_venv() {
	if [[ ! -x $oldest_venv/bin/python ]]; then
		say "making a virtual environment in $oldest_venv"
		PYENV_VERSION=$oldest_python uv venv --python "$oldest_python" "$oldest_venv" ||
			die "the virtual environment could not be made; install Python $oldest_python"
	fi
	install_requirements "$oldest_venv" requirements-oldest.txt
}

# install_requirements VENV FILE
install_requirements() {
	say "installing the packages of tests/python/$2"
	uv pip install --python "$1" --requirements "$root/tests/python/$2" ||
		die "the packages of tests/python/$2 could not be installed"
}

# Packs build/'s library and command, with the libraries that they load, into the folder $1.
build_wheel() {
	local plain=$root/build-python/plain

	uv pip install "${wheel_tools[@]}" || die "the tools that build a wheel could not be installed"
	rm -rf "$root/build-python" "$1"/vramp-*.whl
	VRAMP_BUILD=$build uv build --wheel --no-build-isolation --out-dir "$plain" "$root" ||
		die "the wheel could not be built"
	quietly env "PATH=$venv/bin:$PATH" auditwheel repair --wheel-dir "$1" "$plain"/*.whl ||
		die "the wheel's libraries could not be packed"
}

# As a user installs it, from the last commit. Optimising would only make this slow.
check_git_install() {
	local folder=$root/build-python/from-git

	CFLAGS=-O0 uv pip install --no-cache --target "$folder" "git+file://${root// /%20}" &&
		env -C / "PYTHONPATH=$folder" "$venv/bin/python" -S -m vramp info >/dev/null
}

check_ruff() {
	"$venv/bin/ruff" check --quiet && "$venv/bin/ruff" format --quiet --check
}

check_mypy() {
	"$venv/bin/mypy"
}

run_checks() {
	local check failed=()

	for check; do
		quietly "check_$check" || failed+=("$check")
	done
	((!${#failed[@]})) || die "these checks failed: ${failed[*]}"
	say "passed: $*"
}

install_wheel() {
	build_wheel "$root/build-python"
	uv pip install --python "$1" --reinstall --no-deps "$root"/build-python/*.whl ||
		die "the wheel could not be installed"
}

# The longest first, so that both workers end together. xdist would go by the number of tests, and
# leave the few on published models until last.
test_files() {
	(cd "$root" && grep -l mark.published tests/python/test_*.py && ls -S tests/python/test_*.py) |
		awk -v left_out="tests/python/${left_out-}" '$0 != left_out && !seen[$0]++'
}

# run_pytest VENV ARGUMENT...
# Without bytecode, each process that a test starts would compile PyTorch and transformers anew.
run_pytest() {
	# shellcheck disable=SC2046
	(($# > 1)) || set -- "$1" --numprocesses 2 --dist loadfile --no-loadscope-reorder $(test_files)
	env -C "$root" -u PYTHONDONTWRITEBYTECODE "VRAMP_BUILD=$build" "$1/bin/pytest" -q "${@:2}"
}

# Arguments go to pytest, and leave the other checks out.
check_python() {
	local status=0

	cd "$root" || exit
	PATH+=:$root/$fetched_programs
	{ fetch_llama_tools || say "going on without llama.cpp's programs"; } &
	install_wheel "$venv"
	wait $!

	# The other checks run beside the download, and beside pytest.
	{ (($#)) || run_checks git_install; } &
	install_requirements "$venv" requirements.txt
	wait $! || status=1
	{ (($#)) || run_checks ruff mypy; } &
	run_pytest "$venv" "$@" || status=1
	wait $! && return "$status"
}

check_oldest_python() {
	make_oldest_venv
	install_wheel "$oldest_venv"
	# .ci/bundle-runs.sh runs the benchmarks in this environment.
	left_out=test_bench.py run_pytest "$oldest_venv" "$@"
}
