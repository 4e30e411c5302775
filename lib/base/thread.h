/* SPDX-License-Identifier: MIT */
#ifndef BASE_THREAD_H
#define BASE_THREAD_H

#include <pthread.h>

/* Starts a thread that leaves signals to the application's own. `name` is 15 bytes at most. */
int thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument);

/* Those that the calling thread may run on. */
unsigned int count_processors(void);

static inline void scoped_unlock(pthread_mutex_t *const *mutex)
{
	pthread_mutex_unlock(*mutex);
}

/* Holds the mutex to the end of the block. */
#define SCOPED_LOCK(mutex)                                                                         \
	pthread_mutex_t *const scoped_lock __attribute__((cleanup(scoped_unlock), unused)) =       \
		(pthread_mutex_lock(mutex), (mutex))

#endif
