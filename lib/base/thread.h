/* SPDX-License-Identifier: MIT */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>

/* Starts a thread that leaves signals to the application's own. `name` is 15 bytes at most. */
int thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument);

#endif
