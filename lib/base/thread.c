// SPDX-License-Identifier: MIT
#include "base/thread.h"

#include <sched.h>
#include <signal.h>

#include "base/error.h"

int thread_start(pthread_t *thread, const char *name, void *(*function)(void *), void *argument)
{
	sigset_t blocked, before;
	int ret;

	/* A fault goes to the thread that made it, and kills unreported if it is blocked there. */
	sigfillset(&blocked);
	sigdelset(&blocked, SIGSEGV);
	sigdelset(&blocked, SIGBUS);
	pthread_sigmask(SIG_SETMASK, &blocked, &before);
	ret = pthread_create(thread, NULL, function, argument);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	if (ret) {
		errno = ret;
		return fail(EAGAIN, "cannot start the thread %s: %m; check ulimit -u", name);
	}
	pthread_setname_np(*thread, name);
	return 0;
}

unsigned int count_processors(void)
{
	cpu_set_t allowed;

	/* It fails only where there are more than a set can hold. */
	if (sched_getaffinity(0, sizeof(allowed), &allowed))
		return CPU_SETSIZE;
	return CPU_COUNT(&allowed);
}
