# SPDX-License-Identifier: MIT
# awk -f abi-trim.awk OLD.xml NEW.xml
# Prints the new description without the fields appended to structs that may grow. Telling abidiff
# to suppress those would also hide every other change to such a struct.

BEGIN {
	FS = "'"
	# Beside those that start with their size: arrays of these travel with their element size.
	split("buffer dma_buf extent item request span temporary trace_event value", names, " ")
	for (i in names)
		may_grow["vramp_" names[i]] = 1
}

/<class-decl name='[^']*' size-in-bits=/ { struct = $2; bits = $4 + 0 }
/<data-member / { offset = $4 + 0 }

NR == FNR {
	if (struct != "")
		old_bits[struct] = bits
	if (/<var-decl name='size'/ && !offset)
		may_grow[struct] = 1
	if (/<\/class-decl>/)
		struct = ""
	next
}

{ grown = struct in may_grow && struct in old_bits && bits > old_bits[struct] }
grown && /<class-decl / { sub(/size-in-bits='[0-9]+'/, "size-in-bits='" old_bits[struct] "'") }
grown && /<(\/?data-member|var-decl)/ && offset >= old_bits[struct] { next }
/<\/class-decl>/ { struct = "" }
{ print }
