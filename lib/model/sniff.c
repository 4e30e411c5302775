// SPDX-License-Identifier: MIT
/* Tells weights from what often stands in their place, by a file's first bytes. */
#include <endian.h>
#include <inttypes.h>
#include <string.h>

#include "base/array.h"
#include "base/numbers.h"
#include "model/formats.h"
#include "model/members.h"

#define SNIFF_BYTES 512
#define QUOTED_BYTES 60

#define CONVERT "; use the model's safetensors or GGUF files, or convert it to one of those"
#define PYTORCH "which is not read, since loading one can run code" CONVERT
#define UTF16 "is UTF-16 text; if it is an index, save it as UTF-8"

static const struct other_format {
	const char *start;
	int code;
	const char *explanation;
} other_formats[] = {
	{ "version https://git-lfs", EBADMSG,
	  "is a Git LFS pointer, not the weights; run 'git lfs pull' in its repository" },
	{ "/annex/objects/", EBADMSG,
	  "is a git-annex pointer, not the weights; run 'git annex get' on it" },
	{ "<", EBADMSG,
	  "is a web page (HTML), not weights; download the file itself, by its /resolve/ link "
	  "and not its /blob/ link, with a token if the model is gated" },
	{ "PK\3\4", ENOTSUP, "is a zip archive, such as a pickled PyTorch checkpoint, " PYTORCH },
	{ "\x80\2", ENOTSUP, "is a pickle, such as an old PyTorch checkpoint, " PYTORCH },
	{ "\x80\4", ENOTSUP, "is a pickle, " PYTORCH },
	{ "\x80\5", ENOTSUP, "is a pickle, " PYTORCH },
	{ "\x89HDF", ENOTSUP, "is an HDF5 file" CONVERT },
	{ "lmgg", ENOTSUP, "is in the GGML format that GGUF replaced" CONVERT },
	{ "tjgg", ENOTSUP, "is in the GGML format that GGUF replaced" CONVERT },
	{ "\x1f\x8b\x08", ENOTSUP, "is compressed with gzip; unpack it first" },
	{ "\x28\xb5\x2f\xfd", ENOTSUP, "is compressed with zstd; unpack it first" },
	{ "\xff\xfe{", ENOTSUP, UTF16 },
	{ "\xfe\xff", ENOTSUP, UTF16 },
};

static bool starts_with(const char *text, const char *start)
{
	return !strncmp(text, start, strlen(start));
}

static int fail_unknown(struct vramp_file *file, const char *head, size_t length, uint64_t header)
{
	if (strlen(head) == length && length >= sizeof(header) &&
	    !(header & UINT64_C(0x8080808080808080)))
		return fail_file(EBADMSG, file, "is text, not weights: \"%.*s\"" DOWNLOAD_AGAIN,
				 (int)min_u64(strcspn(head, "\r\n"), QUOTED_BYTES), head);
	if (length <= sizeof(header))
		return fail_file(EBADMSG, file,
				 "is truncated: %zu bytes are too few for a header" DOWNLOAD_AGAIN,
				 length);
	if (!header)
		return fail_file(EBADMSG, file,
				 "starts with zeros where a header should be, as an unfinished "
				 "download does" DOWNLOAD_AGAIN);
	if (header <= HEADER_MAX_BYTES)
		return fail_file(EBADMSG, file,
				 "is neither safetensors nor GGUF: its header is not a JSON "
				 "object" DOWNLOAD_AGAIN);
	return fail_file(EBADMSG, file,
			 "is neither safetensors nor GGUF: it lacks GGUF's magic, and %" PRIu64
			 " bytes is too large for a safetensors header" DOWNLOAD_AGAIN,
			 header);
}

int sniff(struct vramp_file *file)
{
	size_t length = min_u64(vramp_file_bytes(file), SNIFF_BYTES);
	char head[SNIFF_BYTES + 1] = { 0 };
	int ret = vramp_file_read(file, head, 0, length);
	const char *text = skip_bom(head);
	uint64_t header;

	if (ret)
		return ret;
	if (!length)
		return fail_file(EBADMSG, file, "is empty" DOWNLOAD_AGAIN);
	if (starts_with(head, "GGUF"))
		return CONTENT_GGUF;
	memcpy(&header, head, sizeof(header));
	header = le64toh(header);
	/* First, since a header's length may start like any of the others. */
	if (header <= UINT32_MAX && head[sizeof(header)] &&
	    strchr("{" JSON_SPACE, head[sizeof(header)]))
		return CONTENT_SAFETENSORS;

	text += strspn(text, JSON_SPACE);
	for (size_t i = 0; i < ARRAY_SIZE(other_formats); i++) {
		if (starts_with(text, other_formats[i].start))
			return fail_file(other_formats[i].code, file, "%s",
					 other_formats[i].explanation);
	}
	if (*text == '{' && strlen(head) >= min_u64(length, sizeof(header)))
		return CONTENT_JSON;
	return fail_unknown(file, head, length, header);
}

int sniff_add(struct vramp_model *model, const char *path, const char *referrer,
	      struct vramp_file **file)
{
	int ret = array_reserve(model->files, model->file_capacity, model->file_count + 1)
			  ?: vramp_file_open(path, file);

	if (ret)
		return ret == -ENOENT ? fail_missing(path, referrer) : ret;
	model->files[model->file_count++] = *file;
	return sniff(*file);
}

int sniff_add_shard(struct vramp_model *model, const char *path, const char *referrer,
		    enum content content, struct vramp_file **file)
{
	int ret = sniff_add(model, path, referrer, file);

	if (ret >= 0 && ret != (int)content)
		return fail_file(EBADMSG, *file, "is not a %s file, as %s needs" DOWNLOAD_AGAIN,
				 content == CONTENT_GGUF ? "GGUF" : "safetensors", referrer);
	return ret < 0 ? ret : 0;
}
