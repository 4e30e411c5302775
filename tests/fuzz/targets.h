/* SPDX-License-Identifier: MIT */
/* The targets. seeds.sh has a function for each. */
TARGET(safetensors)
TARGET(gguf)
TARGET(graph)
TARGET(csv)
TARGET(traces)
TARGET(pickle)
TARGET(hlo)
TARGET(store)
