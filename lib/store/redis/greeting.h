/* SPDX-License-Identifier: MIT */
/* The first exchange on a connection: the password, the database, and whether the server serves. */
#ifndef STORE_REDIS_GREETING_H
#define STORE_REDIS_GREETING_H

#include "store/redis/exchange.h"
#include "store/redis/url.h"

void greeting_compose(struct exchange *greeting, const struct url *url);
/* For one that was refused. 0 if pages can be read all the same. */
int greeting_judge(struct exchange *greeting, const struct url *url);

#endif
