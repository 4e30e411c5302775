# SPDX-License-Identifier: MIT
# shellcheck shell=bash disable=SC2154
# Part of ./dev: messages, and what must be on the machine before a build.

cuda_wheel='nvidia-cuda-runtime==13.0.*'
cuda_headers=build-deps/cuda
llama_package='llama.cpp=9222=cpu*'
fetched_programs=build-deps/bin

# Standard output belongs to the program that ./dev runs.
say() {
	printf 'dev: %s\n' "$*" >&2
}

die() {
	say "$@"
	exit 1
}

usage_error() {
	say "$@"
	usage >&2
	exit 2
}

# Runs a command, and shows its output only if it fails.
quietly() {
	local output

	output=$("$@" 2>&1) && return
	printf '%s\n' "$output" >&2
	return 1
}

is_installed() {
	[[ $(dpkg-query -W -f '${db:Status-Status}\n' "$1" 2>/dev/null) == installed* ]]
}

as_root() {
	if ((EUID)); then sudo "$@"; else "$@"; fi
}

# Debian starts a service that it installs. Only the program is wanted: tests start their own.
retire_service() {
	{ quietly as_root /usr/sbin/update-rc.d "$1" disable &&
		quietly as_root /usr/sbin/service "$1" stop; } ||
		say "the service $1 may be running, and is not needed: stop and disable it"
}

# Without apt the names mean nothing, and configure says what is missing.
install_packages() {
	local package missing=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -q)

	command -v apt-get >/dev/null || return 0
	for package; do
		is_installed "$package" || missing+=("$package")
	done
	((${#missing[@]})) || return 0

	local remedy="as root, run: apt-get install ${missing[*]}"
	say "installing ${missing[*]}"
	if ((EUID)); then
		if ! command -v sudo >/dev/null || ! sudo true; then
			die "packages are missing, and sudo is not available; $remedy"
		fi
		apt=(sudo "${apt[@]}")
	fi
	# One unreachable source fails the update, though the others may serve.
	quietly "${apt[@]}" update || say "apt-get update failed; going on with the lists at hand"
	quietly "${apt[@]}" -o DPkg::Lock::Timeout=120 install -y --no-install-recommends \
		"${missing[@]}" || die "the packages could not be installed; $remedy"
	[[ " ${missing[*]} " != *" redis-server "* ]] || retire_service redis-server
}

has_nvidia_driver() {
	[[ -e /proc/driver/nvidia/version || $(/sbin/ldconfig -p) == *"libcuda.so.1 "* ]]
}

# Unpacks the driver API's headers from NVIDIA's wheel. Nothing of it is installed or run.
fetch_cuda_headers() {
	local folder=$root/$cuda_headers
	local download=$folder.download

	[[ ! -d $folder ]] || return 0
	say "no CUDA toolkit will do: getting cuda.h from NVIDIA's package $cuda_wheel"
	python3 -m pip --version &>/dev/null || install_packages python3-pip ca-certificates
	rm -rf "$download"
	quietly python3 -m pip download --no-deps --only-binary :all: -d "$download" "$cuda_wheel" &&
		python3 -m zipfile -e "$download"/*.whl "$download" &&
		mv "$download"/nvidia/*/include "$folder" &&
		rm -r "$download"
}

# Unpacks one program, since installing Debian 12's prometheus would start a server.
fetch_promtool() {
	local download=$root/build-deps/promtool.download package=promtool

	! command -v promtool >/dev/null || return 0
	apt-cache show "$package" 2>/dev/null | grep '^Filename:' >/dev/null || package=prometheus
	say "getting promtool from the package $package"
	rm -rf "$download"
	mkdir -p "$download" "$root/$fetched_programs" &&
		(cd "$download" && quietly apt-get -q download "$package") &&
		dpkg -x "$download"/*.deb "$download" &&
		mv "$download/usr/bin/promtool" "$root/$fetched_programs" &&
		rm -r "$download"
}

# Only two programs are linked to, since the package's environment has an openssl and more.
fetch_llama_tools() {
	local folder=build-deps/llama.cpp

	! { command -v llama-quantize && command -v llama-gguf-split; } >/dev/null || return 0
	command -v micromamba >/dev/null || { say "llama.cpp is fetched with micromamba" && return 1; }
	say "getting conda-forge's package $llama_package"
	rm -rf "${root:?}/$folder"
	mkdir -p "$root/$fetched_programs" &&
		quietly micromamba create --yes --prefix "$root/$folder" --override-channels \
			--channel conda-forge "$llama_package" &&
		ln -sfr "$root/$folder"/bin/llama-{quantize,gguf-split} "$root/$fetched_programs"
}
