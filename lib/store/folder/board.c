// SPDX-License-Identifier: MIT
#include "store/folder/board.h"

#include <stddef.h>
#include <string.h>
#include <unistd.h>

#include "base/exact_io.h"

/* In sectors that the header does not reach. The short ring ends with the header's block. */
#define STATE_AT 1536
#define RING_AT 2048
#define SHORT_RING 512
#define NOTICE_BYTES sizeof(uint32_t)
/* The long ring borrows from the budget what so many slots have yet to take. */
#define BORROWED_SLOTS (LONG_RING * NOTICE_BYTES / RECORD_BYTES)
#define NOTICES_PER_READ 256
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

static int read_state(const struct board *board, struct board_state *state)
{
	int ret = read_board(board, state, sizeof(*state), STATE_AT);

	state->ring = state->ring == LONG_RING ? LONG_RING : SHORT_RING;
	return ret;
}

static int write_state(const struct board *board)
{
	int ret = write_exactly(board->files->header_fd, &board->state, sizeof(board->state),
				STATE_AT);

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
	board->followed = 0;
	board->has_read = false;
	board->state = (struct board_state){
		.ring = has_room_for_long_ring(board, slots) ? LONG_RING : SHORT_RING,
		.next_serial = max_u64(board->files->header.torn_below, 1),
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
static int take_in(void *context, uint32_t slot, int state, const struct record *record)
{
	static const struct record none;
	struct view *view = context;
	int ret;

	record = state ? &none : record;
	ret = view_prepare(view, slot, &none);
	if (ret)
		return ret;
	view->runs[slot]->damaged = state == -EBADMSG;
	if (state == -EBADMSG ||
	    !memcmp(&view->runs[slot]->record, record, offsetof(struct record, kept) + 1))
		return 0;
	ret = view_prepare(view, slot, record);
	if (!ret)
		view_set(view, slot, record);
	return ret;
}

int board_reread(struct board *board, uint32_t slot)
{
	struct record record;
	int ret = files_read_record(board->files, slot, &record);

	if (ret == -ENODATA && slot >= board->view->run_count)
		return 0;
	if (ret && ret != -ENOENT && ret != -EBADMSG && ret != -ENODATA)
		return files_fail(board->files, "read", INDEX_NAME, ret);
	return take_in(board->view, slot, ret, &record);
}

/* Half of the ring may be being written. */
static bool ring_has_the_rest(const struct board *board, const struct board_state *state)
{
	return board->has_read && state->posted - board->followed <= state->ring / 2;
}

static int follow_ring(struct board *board, const struct board_state *state)
{
	uint32_t slots[NOTICES_PER_READ];
	int ret = 0;

	for (uint64_t next = board->followed; !ret && next != state->posted;) {
		size_t at = next % state->ring;
		size_t count =
			min_u64(min_u64(state->posted - next, state->ring - at), NOTICES_PER_READ);

		ret = read_board(board, slots, count * NOTICE_BYTES, RING_AT + at * NOTICE_BYTES);
		for (size_t i = 0; !ret && i < count; i++)
			ret = board_reread(board, slots[i]);
		next += count;
	}
	return ret;
}

/* In a turn one round does it. Otherwise more can be posted meanwhile, or overrun the ring. */
static int follow(struct board *board, struct board_state *state)
{
	int ret = read_state(board, state);

	for (int round = 0; !ret && round < MOST_ROUNDS; round++) {
		uint64_t posted = state->posted;

		if (board->has_read && posted == board->followed)
			break;
		if (!ring_has_the_rest(board, state)) {
			ret = files_read_index(board->files, take_in, board->view);
			board->has_read = !ret;
			board->followed = posted;
			break;
		}
		ret = follow_ring(board, state) ?: read_state(board, state);
		if (!ret && state->posted >= posted && ring_has_the_rest(board, state))
			board->followed = posted;
	}
	return ret;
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
	if (!ret && state->changing) {
		ret = files_read_index(board->files, take_in, board->view);
		board->written_count = LONG_RING;
		board->interrupted = true;
	}
	state->next_serial = max_u64(state->next_serial, board->view->next_serial);
	state->clock = max_u64(state->clock, board->view->clock);
	board->has_turn = !ret;
	return ret;
}

static int write_slot(struct board *board, uint32_t slot, const struct record *record)
{
	struct board_state *state = &board->state;
	bool shortens = state->ring == LONG_RING && !has_room_for_long_ring(board, slot + 1);
	int ret;

	if (!state->changing) {
		state->changing = true;
		ret = write_state(board);
		state->changing = !ret;
		if (ret)
			return ret;
	}
	if (shortens) {
		state->ring = SHORT_RING;
		board->written_count = LONG_RING;
		cut_file(board, STORE_BLOCK);
	}
	if (board->written_count < ARRAY_SIZE(board->written))
		board->written[board->written_count] = slot;
	board->written_count++;
	return files_write_record(board->files, slot, record);
}

int board_write(struct board *board, uint32_t slot, const struct record *record)
{
	const struct record copy = record ? *record : (struct record){ 0 };
	struct stored_page *page;
	int ret = board->has_turn ? view_prepare(board->view, slot, &copy)
				  : error_restore(&board->refusal);

	if (ret)
		return ret;
	pthread_mutex_unlock(board->lock);
	ret = write_slot(board, slot, &copy);
	pthread_mutex_lock(board->lock);
	if (!ret)
		view_set(board->view, slot, &copy);
	else if (record && (page = view_find(board->view, copy.key)))
		view_review(board->view, page);
	return ret;
}

static bool write_ring(const struct board *board)
{
	const struct board_state *state = &board->state;
	size_t count = board->written_count, at = state->posted % state->ring;
	size_t first = min_u64(count, state->ring - at);
	int fd = board->files->header_fd;

	return count <= state->ring / 2 &&
	       !write_exactly(fd, board->written, first * NOTICE_BYTES,
			      RING_AT + at * NOTICE_BYTES) &&
	       !write_exactly(fd, board->written + first, (count - first) * NOTICE_BYTES, RING_AT);
}

/* More than a ring holds sends everyone to read the whole index. */
void board_end(struct board *board)
{
	struct board_state *state = &board->state;

	board->unposted = false;
	if (state->changing || memcmp(state, &board->found, sizeof(*state)) != 0) {
		bool refused;

		pthread_mutex_unlock(board->lock);
		state->posted += write_ring(board) ? board->written_count : LONG_RING;
		state->changing = false;
		refused = write_state(board);
		pthread_mutex_lock(board->lock);
		board->unposted = refused && board->written_count;
		board->followed = refused ? board->followed : state->posted;
	}
	board->has_turn = false;
}
