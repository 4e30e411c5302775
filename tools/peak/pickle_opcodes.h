/* SPDX-License-Identifier: MIT */
/* The opcodes that Python writes in protocols 2 to 5, under the names of its pickletools module. */
#ifndef TOOLS_PEAK_PICKLE_OPCODES_H
#define TOOLS_PEAK_PICKLE_OPCODES_H

#include <stdbool.h>
#include <stdint.h>

#define OPCODE_PROTO 0x80
#define OPCODE_STOP '.'

/* Each works on one operand: a value, an index, a length in bytes or a count of items. */
enum effect {
	DO_UNKNOWN,
	DO_CODE,
	DO_NOTHING,
	DO_PROTOCOL,
	DO_MARK,
	DO_POP,
	DO_DUPLICATE,
	DO_MEMOISE,
	DO_RECALL,
	DO_UNSIGNED,
	DO_SIGNED,
	DO_LONG,
	DO_TEXT,
	DO_UNREAD,
	DO_LIST,
	DO_DICT,
	DO_APPEND,
	DO_SET,
};

/* The operand follows the opcode, is implied by it, or is the count of values above the mark. */
static const struct opcode {
	const char *name;
	enum effect effect;
	uint8_t operand_bytes;
	uint8_t implied;
	bool takes_mark;
} opcodes[256] = {
	[OPCODE_PROTO] = { "PROTO", DO_PROTOCOL, .operand_bytes = 1 },
	[0x95] = { "FRAME", DO_NOTHING, .operand_bytes = 8 },
	['('] = { "MARK", DO_MARK, .implied = 0 },
	['0'] = { "POP", DO_POP, .implied = 1 },
	['1'] = { "POP_MARK", DO_POP, .takes_mark = true },
	['2'] = { "DUP", DO_DUPLICATE, .implied = 0 },

	[0x94] = { "MEMOIZE", DO_MEMOISE, .implied = 0 },
	['q'] = { "BINPUT", DO_MEMOISE, .operand_bytes = 1 },
	['r'] = { "LONG_BINPUT", DO_MEMOISE, .operand_bytes = 4 },
	['h'] = { "BINGET", DO_RECALL, .operand_bytes = 1 },
	['j'] = { "LONG_BINGET", DO_RECALL, .operand_bytes = 4 },

	[0x88] = { "NEWTRUE", DO_UNSIGNED, .implied = 1 },
	[0x89] = { "NEWFALSE", DO_UNSIGNED, .implied = 0 },
	['K'] = { "BININT1", DO_UNSIGNED, .operand_bytes = 1 },
	['M'] = { "BININT2", DO_UNSIGNED, .operand_bytes = 2 },
	['J'] = { "BININT", DO_SIGNED, .operand_bytes = 4 },
	[0x8a] = { "LONG1", DO_LONG, .operand_bytes = 1 },
	[0x8b] = { "LONG4", DO_LONG, .operand_bytes = 4 },

	[0x8c] = { "SHORT_BINUNICODE", DO_TEXT, .operand_bytes = 1 },
	['X'] = { "BINUNICODE", DO_TEXT, .operand_bytes = 4 },
	[0x8d] = { "BINUNICODE8", DO_TEXT, .operand_bytes = 8 },
	['U'] = { "SHORT_BINSTRING", DO_TEXT, .operand_bytes = 1 },
	['T'] = { "BINSTRING", DO_TEXT, .operand_bytes = 4 },

	['N'] = { "NONE", DO_UNREAD, .implied = 0 },
	['G'] = { "BINFLOAT", DO_UNREAD, .implied = 8 },
	['C'] = { "SHORT_BINBYTES", DO_UNREAD, .operand_bytes = 1 },
	['B'] = { "BINBYTES", DO_UNREAD, .operand_bytes = 4 },
	[0x8e] = { "BINBYTES8", DO_UNREAD, .operand_bytes = 8 },
	[0x96] = { "BYTEARRAY8", DO_UNREAD, .operand_bytes = 8 },

	[']'] = { "EMPTY_LIST", DO_LIST, .implied = 0 },
	[')'] = { "EMPTY_TUPLE", DO_LIST, .implied = 0 },
	[0x8f] = { "EMPTY_SET", DO_LIST, .implied = 0 },
	[0x85] = { "TUPLE1", DO_LIST, .implied = 1 },
	[0x86] = { "TUPLE2", DO_LIST, .implied = 2 },
	[0x87] = { "TUPLE3", DO_LIST, .implied = 3 },
	['t'] = { "TUPLE", DO_LIST, .takes_mark = true },
	['l'] = { "LIST", DO_LIST, .takes_mark = true },
	[0x91] = { "FROZENSET", DO_LIST, .takes_mark = true },
	['a'] = { "APPEND", DO_APPEND, .implied = 1 },
	['e'] = { "APPENDS", DO_APPEND, .takes_mark = true },
	[0x90] = { "ADDITEMS", DO_APPEND, .takes_mark = true },
	['}'] = { "EMPTY_DICT", DO_DICT, .implied = 0 },
	['d'] = { "DICT", DO_DICT, .takes_mark = true },
	['s'] = { "SETITEM", DO_SET, .implied = 2 },
	['u'] = { "SETITEMS", DO_SET, .takes_mark = true },

	['c'] = { "GLOBAL", .effect = DO_CODE },
	[0x93] = { "STACK_GLOBAL", .effect = DO_CODE },
	['R'] = { "REDUCE", .effect = DO_CODE },
	['b'] = { "BUILD", .effect = DO_CODE },
	['i'] = { "INST", .effect = DO_CODE },
	['o'] = { "OBJ", .effect = DO_CODE },
	[0x81] = { "NEWOBJ", .effect = DO_CODE },
	[0x92] = { "NEWOBJ_EX", .effect = DO_CODE },
	[0x82] = { "EXT1", .effect = DO_CODE },
	[0x83] = { "EXT2", .effect = DO_CODE },
	[0x84] = { "EXT4", .effect = DO_CODE },
	['P'] = { "PERSID", .effect = DO_CODE },
	['Q'] = { "BINPERSID", .effect = DO_CODE },
};

#endif
