// pause holds a pod's namespaces open until it is told to stop.
#include <signal.h>

int main(void) {
	// In a shared PID namespace this process inherits every orphan. With SIGCHLD
	// ignored, the kernel reaps them.
	signal(SIGCHLD, SIG_IGN);

	// PID 1 receives only the signals that it handles or blocks.
	sigset_t stop;
	sigemptyset(&stop);
	sigaddset(&stop, SIGINT);
	sigaddset(&stop, SIGTERM);
	sigprocmask(SIG_BLOCK, &stop, 0);

	int received;
	return sigwait(&stop, &received);
}
