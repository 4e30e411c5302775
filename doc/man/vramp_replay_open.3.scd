vramp_replay_open(3)

; SPDX-License-Identifier: MIT

# NAME

vramp_replay_open, vramp_replay_close, vramp_replay_feed, vramp_replay_stats - a cache's
decisions, with no device

# SYNOPSIS

```
#include <vramp/replay.h>

int vramp_replay_open(const struct vramp_replay_options *options,
    struct vramp_replay **replay);
void vramp_replay_close(struct vramp_replay *replay);
int vramp_replay_feed(struct vramp_replay *replay,
    const struct vramp_request *requests, size_t count,
    size_t request_size);
int vramp_replay_stats(const struct vramp_replay *replay,
    struct vramp_replay_stats *stats);
```

# DESCRIPTION

*vramp_replay_open*() starts an empty device tier with a budget and a policy, which here
may also be "optimal". *vramp_replay_feed*() decides requests in order, each as an
acquire of one page would be; number the pages densely from 0. *vramp_replay_stats*()
gives the counts so far, and *vramp_replay_close*() frees it.

A replay computes on the calling thread, and is for one thread at a time.

# ERRORS

*-EINVAL*
	There is no such policy.

*-E2BIG*
	A request is past a limit. The requests before it have been counted.

*-ENOMEM*
	Memory ran out; it follows the highest page number.

# SEE ALSO

*vramp*(1), *vramp*(7), _replay.md_, _policies.md_
