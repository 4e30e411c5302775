/* SPDX-License-Identifier: MIT */
/* Checkpoints written byte by byte, in a scratch folder that is the current one during a test. */
#ifndef TESTS_MODEL_FIXTURE_H
#define TESTS_MODEL_FIXTURE_H

#include <vramp/model.h>

#include "base/numbers.h"
#include "tests/support/random.h"
#include "tests/support/test.h"

int enter_scratch(void **state);
int leave_scratch(void **state);
#define scratch_test(name) cmocka_unit_test_setup_teardown(name, enter_scratch, leave_scratch)

/* These make the folders on the way. */
void write_bytes(const char *path, const void *bytes, size_t size);
void write_text(const char *path, const char *text);

/* In `header`, ' stands for ". The data is `data_bytes` of zeros. */
void write_safetensors(const char *path, const char *header, uint64_t data_bytes);
/* A file with one tensor of four bytes. */
void write_shard(const char *path, const char *tensor);
/* ' stands for " here too. */
void write_json(const char *path, const char *text);

struct vramp_model *open_model(const char *path);
struct vramp_tensor tensor_at(const struct vramp_model *model, size_t index);

/* The model's tensors have these names, in this order, with spaces between. */
void check_names(const char *path, const char *names, const char *file, int line);
#define assert_names(path, names) check_names(path, names, __FILE__, __LINE__)

/* Opening fails, with a message that names the path and holds `words`. */
void check_refused(const char *path, int code, const char *words, const char *file, int line);
#define assert_refused(path, code, words) check_refused(path, code, words, __FILE__, __LINE__)

/* Cuts a good file at every length below `needed`, and changes its first bytes at random. */
void assert_damage_is_safe(const char *path, size_t needed, size_t header_bytes);

#endif
