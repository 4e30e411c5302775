// SPDX-License-Identifier: MIT
#include "store/folder/board.h"

#include <stddef.h>
#include <string.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/exact_io.h"

/* In sectors that the header does not reach. The short ring ends with the header's block. */
#define STATE_AT 1536
#define RING_AT 2048
#define SHORT_RING 512
#define LONG_RING 16384
#define NOTICE_BYTES sizeof(uint32_t)
/* The long ring borrows from the budget what so many slots have yet to take. */
#define BORROWED_SLOTS (LONG_RING * NOTICE_BYTES / RECORD_BYTES)
#define SLOTS_PER_LOOK 16384
#define MOST_ROUNDS 3

_Static_assert(sizeof(struct header) <= STATE_AT &&
		       STATE_AT + sizeof(struct board_state) <= RING_AT &&
		       RING_AT + SHORT_RING * NOTICE_BYTES == STORE_BLOCK,
	       "the board shares a block with the header");

/* What lies beyond the file's end reads as zeroes. */
static int read_board(const struct board *board, void *to, size_t bytes, uint64_t offset)
{
	size_t done;
	int ret = read_up_to(board->files->header_fd, memset(to, 0, bytes), bytes, offset, &done);

	return ret ? files_fail(board->files, "read", HEADER_NAME, ret) : 0;
}

static uint64_t checksum_of_state(const struct board_state *state)
{
	return XXH3_64bits(&state->posted, sizeof(*state) - sizeof(state->checksum));
}

static uint64_t digest_with(uint64_t digest, const uint32_t *slots, size_t count)
{
	for (size_t i = 0; i < count; i++)
		digest = XXH3_64bits_withSeed(&slots[i], NOTICE_BYTES, digest);
	return digest;
}

/*
 * A read can meet a write, and is then repeated. What stays damaged counts as a turn that was cut
 * short, so the index is read again and the next turn mends the board.
 */
static int read_state(const struct board *board, struct board_state *state)
{
	for (int round = 0; round < MOST_ROUNDS; round++) {
		int ret = read_board(board, state, sizeof(*state), STATE_AT);

		if (ret || (state->checksum == checksum_of_state(state) &&
			    (state->ring == LONG_RING || state->ring == SHORT_RING)))
			return ret;
	}
	*state = (struct board_state){ .digest = checksum_of_state(state),
				       .ring = SHORT_RING,
				       .changing = true };
	return 0;
}

static int write_state(struct board *board)
{
	int ret;

	board->state.checksum = checksum_of_state(&board->state);
	ret = write_exactly(board->files->header_fd, &board->state, sizeof(board->state), STATE_AT);
	return ret ? files_fail(board->files, "write", HEADER_NAME, ret) : 0;
}

static bool has_room_for_long_ring(const struct board *board, uint64_t slots)
{
	return slots + BORROWED_SLOTS <= board->view->limit;
}

int board_make(struct board *board)
{
	uint64_t slots = file_size(board->files->index_fd) / RECORD_BYTES;

	board_take_away(board);
	board->has_read = false;
	board->state = (struct board_state){
		.ring = has_room_for_long_ring(board, slots) ? LONG_RING : SHORT_RING,
	};
	return write_state(board);
}

static void cut_file(const struct board *board, size_t bytes)
{
	if (file_size(board->files->header_fd) > bytes)
		(void)!ftruncate(board->files->header_fd, (off_t)bytes);
}

void board_take_away(const struct board *board)
{
	cut_file(board, HEADER_FIXED_BYTES + strlen(board->files->header.name_space));
}

/* A slot that is being written can read as damaged, and is then posted later. */
static int take_in(void *context, uint32_t slot, const struct sealed_record *sealed)
{
	static const struct record none;
	uint64_t hash = XXH3_64bits(sealed, RECORD_BYTES);
	struct view *view = context;
	struct record record;
	bool damaged;
	int ret;

	if (slot < view->run_count && view->hashes[slot] == hash)
		return 0;
	damaged = record_unseal(sealed, &record) == -EBADMSG;
	ret = view_prepare(view, slot, damaged ? &none : &record);
	if (ret)
		return ret;
	if (!damaged)
		view_set(view, slot, &record);
	view->runs[slot]->damaged = damaged;
	view->hashes[slot] = hash;
	return 0;
}

int board_reread(struct board *board, uint32_t slot)
{
	struct sealed_record sealed;
	int ret = files_read_slot(board->files, slot, &sealed);

	if (ret == -ENODATA && slot >= board->view->run_count)
		return 0;
	return ret && ret != -ENODATA ? ret : take_in(board->view, slot, &sealed);
}

/* 1 if the ring had all that the view lacked, 0 if it was overrun or damaged, or an error. */
static int follow_ring(struct board *board, const struct board_state *state)
{
	uint64_t digest = board->digest;
	uint32_t slots[NOTICES_AT_ONCE];
	int ret = 0;

	if (state->posted - board->followed > state->ring)
		return 0;
	for (uint64_t next = board->followed; !ret && next != state->posted;) {
		size_t at = next % state->ring;
		size_t count =
			min_u64(min_u64(state->posted - next, state->ring - at), NOTICES_AT_ONCE);

		ret = read_board(board, slots, count * NOTICE_BYTES, RING_AT + at * NOTICE_BYTES);
		for (size_t i = 0; !ret && i < count; i++)
			ret = board_reread(board, slots[i]);
		digest = digest_with(digest, slots, count);
		next += count;
	}
	if (ret || digest != state->digest)
		return ret;
	board->followed = state->posted;
	board->digest = digest;
	return 1;
}

/* It keeps up with the ring on the way, or a long index would end up too far behind once more. */
static int read_all(struct board *board, const struct board_state *state)
{
	uint32_t slots;
	int ret = files_count_slots(board->files, &slots);

	board->followed = state->posted;
	board->digest = state->digest;
	for (uint32_t first = 0; ret >= 0 && first < slots; first += SLOTS_PER_LOOK) {
		struct board_state now;

		ret = files_read_slots(board->files, first, min_u64(first + SLOTS_PER_LOOK, slots),
				       take_in, board->view);
		ret = ret ?: read_state(board, &now) ?: follow_ring(board, &now);
	}
	board->has_read = ret >= 0;
	return board->has_read ? 0 : ret;
}

/*
 * In a turn one round does it. Otherwise a page can move meanwhile to a slot that has been passed,
 * which a later round finds. The whole index is read at most once.
 */
static int follow(struct board *board, struct board_state *state)
{
	bool may_read_all = true;

	for (int round = 0; round < MOST_ROUNDS; round++) {
		int ret = read_state(board, state);

		if (ret || (board->has_read && state->digest == board->digest))
			return ret;
		ret = board->has_read ? follow_ring(board, state) : 0;
		if (!ret && may_read_all) {
			may_read_all = false;
			ret = read_all(board, state);
		}
		if (ret < 0)
			return ret;
	}
	return 0;
}

int board_follow(struct board *board)
{
	struct board_state state;

	return board->has_turn ? 0 : follow(board, &state);
}

int board_begin(struct board *board)
{
	struct board_state *state = &board->state;
	int ret = follow(board, state);

	board->found = *state;
	board->written_count = 0;
	board->posts_all = state->changing;
	if (!ret && state->changing) {
		ret = read_all(board, state);
		board->interrupted = true;
		if (state->ring == SHORT_RING)
			cut_file(board, STORE_BLOCK);
	}
	state->next_serial =
		max_u64(state->next_serial, max_u64(board->files->header.torn_below, 1));
	state->next_serial = max_u64(state->next_serial, board->view->next_serial);
	state->clock = max_u64(state->clock, board->view->clock);
	board->has_turn = !ret;
	return ret;
}

static int write_ring(const struct board *board)
{
	const struct board_state *state = &board->state;
	size_t count = board->written_count, at = state->posted % state->ring;
	size_t first = min_u64(count, state->ring - at);
	int fd = board->files->header_fd;

	return write_exactly(fd, board->written, first * NOTICE_BYTES, RING_AT + at * NOTICE_BYTES)
		       ?: write_exactly(fd, board->written + first, (count - first) * NOTICE_BYTES,
					RING_AT);
}

static int post(struct board *board)
{
	struct board_state *state = &board->state;

	if (board->posts_all || write_ring(board)) {
		state->posted += LONG_RING + 1;
		state->digest = XXH3_64bits_withSeed(state, sizeof(*state), clock_now());
	} else {
		state->posted += board->written_count;
		state->digest = digest_with(state->digest, board->written, board->written_count);
	}
	board->written_count = 0;
	board->posts_all = false;
	return write_state(board);
}

static int write_slot(struct board *board, uint32_t slot, const struct sealed_record *sealed)
{
	struct board_state *state = &board->state;
	int ret;

	if (!state->changing) {
		state->changing = true;
		ret = write_state(board);
		state->changing = !ret;
		if (ret)
			return ret;
	}
	/* By this the others tell a long turn from a stopped one. The end makes up for a refusal.
	 */
	if (board->written_count == NOTICES_AT_ONCE)
		post(board);
	if (state->ring == LONG_RING && !has_room_for_long_ring(board, slot + 1)) {
		state->ring = SHORT_RING;
		board->posts_all = true;
		cut_file(board, STORE_BLOCK);
	}
	/* An eviction's slot is often the next to be written. */
	if (!board->written_count || board->written[board->written_count - 1] != slot)
		board->written[board->written_count++] = slot;
	return files_write_slot(board->files, slot, sealed);
}

int board_write(struct board *board, uint32_t slot, const struct record *record)
{
	const struct record copy = record ? *record : (struct record){ 0 };
	const struct sealed_record sealed = record_seal(&copy);
	struct stored_page *page;
	int ret = board->has_turn ? view_prepare(board->view, slot, &copy)
				  : error_restore(&board->refusal);

	if (ret)
		return ret;
	pthread_mutex_unlock(board->lock);
	ret = write_slot(board, slot, &sealed);
	pthread_mutex_lock(board->lock);
	board->view->hashes[slot] = ret ? 0 : XXH3_64bits(&sealed, RECORD_BYTES);
	if (!ret)
		view_set(board->view, slot, &copy);
	else if (record && (page = view_find(board->view, copy.key)))
		view_review(board->view, page);
	return ret;
}

void board_end(struct board *board)
{
	struct board_state *state = &board->state;
	bool has_changed = state->changing, refused = false;

	if (has_changed || memcmp(state, &board->found, sizeof(*state)) != 0) {
		state->changing = false;
		pthread_mutex_unlock(board->lock);
		refused = post(board);
		pthread_mutex_lock(board->lock);
	}
	board->unposted = refused && has_changed;
	board->followed = refused ? board->followed : state->posted;
	board->digest = refused ? board->digest : state->digest;
	board->has_turn = false;
}
