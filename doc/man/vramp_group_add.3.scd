vramp_group_add(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_group_add, vramp_group_get, vramp_group_forget - pages that are of use only
together

# SYNOPSIS

```
#include <vramp/group.h>

int vramp_group_add(struct vramp_cache *cache, struct vramp_key group,
    size_t members, const struct vramp_key *pages, size_t count,
    const struct vramp_group_options *options);
int vramp_group_get(struct vramp_cache *cache, struct vramp_key group,
    struct vramp_key *pages, size_t capacity, size_t *count);
int vramp_group_forget(struct vramp_cache *cache,
    struct vramp_key group);
```

# DESCRIPTION

A group is a key over a set number of distinct pages, such as one KV block across
layers. When one member leaves the device, the others that are not in use follow it.

*vramp_group_add*() makes the group if need be, and adds the pages that it lacks. Past
the cache's _max_groups_, the least recent group is evicted. *VRAMP_GROUP_FIXED* exempts
a group from that and pins its members, so the call then blocks and fails as
*vramp_pin*(3) does.

*vramp_group_get*() gives a complete group's members in the order of their adding.
*vramp_group_forget*() ends a group and leaves its pages; forgetting a member ends it
too.

# ERRORS

*-ENOENT*
	A page is not defined, or the group is unknown or incomplete.

*-EEXIST*
	The group exists with another size, or is not fixed as asked.

*-ERANGE*
	It has more members than _capacity_.

# SEE ALSO

*vramp*(7), *vramp_acquire*(3), _cache.md_
