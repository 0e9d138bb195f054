/* The ways of mover.c whose calls a sandbox answers, so that they never run, beside some that do.
 */
#include <elf.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <sys/ptrace.h>
#include <sys/user.h>

enum { UNUSED = 1 << 20, MARK = 4099 }; /* only calls that ask for MARK bytes are answered */

#ifdef __x86_64__
#define RESULT rax
#else
#define RESULT regs[0]
#endif

static void ignore(int number)
{
}

static int install(int count, struct sock_filter *rules, int flags)
{
	must(prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0));
	return must(syscall(SYS_seccomp, SECCOMP_SET_MODE_FILTER, flags,
			    &(struct sock_fprog){ count, rules }));
}

static int filter(unsigned int action, int flags)
{
	struct sock_filter rules[] = {
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS, __builtin_offsetof(struct seccomp_data, nr)),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, SYS_rt_sigreturn, 3, 0),
		BPF_STMT(BPF_LD | BPF_W | BPF_ABS,
			 __builtin_offsetof(struct seccomp_data, args[3])),
		BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, MARK, 0, 1),
		BPF_STMT(BPF_RET | BPF_K, action),
		BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW),
	};
	struct sock_filter allow = BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW);
	int listener = install(sizeof(rules) / sizeof(*rules), rules, flags);

	install(1, &allow, 0); /* filters stack, and the newest need not be the one that acts */
	return listener;
}

/* Each has MARK as its fourth argument, whether or not it takes one. */
static void make_marked_calls(int source, int target)
{
	syscall(SYS_sendfile, target, source, NULL, MARK);
	syscall(SYS_read, source, buffer, MARK, MARK);
	syscall(SYS_write, target, buffer, MARK, MARK);
}

static void ask_in_vain(void)
{
	repeat(i, ROUNDS)
	{
		make_marked_calls(in, out);
		make_marked_calls(UNUSED, UNUSED);
		syscall(SYS_sendto, out, buffer, MARK, MARK, NULL, 0);
		syscall(SYS_splice, in, NULL, out, MARK, MARK, 0);
	}
	syscall(SYS_getpid, 0, 0, 0, 0); /* or the register would mark later calls */
}

/* Real calls whose result is what a trap leaves: x86's number for sendfile, and arm64's target. */
static void send_lookalikes(void)
{
	int target = must(dup2(out, 40));

	repeat(i, ROUNDS) must(sendfile(target, in, NULL, 40));
	close(target);
}

static void by_seccomp_trap(void)
{
	signal(SIGSYS, ignore);
	filter(SECCOMP_RET_TRAP, 0);
	ask_in_vain();
	send_lookalikes();
}

static void by_seccomp_error(void)
{
	filter(SECCOMP_RET_ERRNO | EPERM, 0);
	ask_in_vain();
	send_lookalikes();
}

static void by_seccomp_kill(void)
{
	if (!must(fork())) {
		prctl(PR_SET_DUMPABLE, 0);
		filter(SECCOMP_RET_KILL_PROCESS, 0);
		ask_in_vain();
	}
	wait(NULL);
	send_lookalikes();
}

static void *supervise(void *answer)
{
	struct seccomp_notif_resp *reply = answer;

	for (int listener = reply->id;;) {
		struct seccomp_notif notice = {};

		must(ioctl(listener, SECCOMP_IOCTL_NOTIF_RECV, &notice));
		reply->id = notice.id;
		must(ioctl(listener, SECCOMP_IOCTL_NOTIF_SEND, reply));
	}
}

static void start_supervisor(long result, int flags)
{
	static struct seccomp_notif_resp reply;
	pthread_t supervisor;

	reply.id = filter(SECCOMP_RET_USER_NOTIF, SECCOMP_FILTER_FLAG_NEW_LISTENER);
	reply.val = result;
	reply.flags = flags;
	pthread_create(&supervisor, NULL, supervise, &reply);
}

static void by_supervisor(void)
{
	start_supervisor(MARK, 0);
	ask_in_vain();
	send_lookalikes();
}

static void by_lenient_supervisor(void)
{
	start_supervisor(0, SECCOMP_USER_NOTIF_FLAG_CONTINUE);
	repeat(i, 53) make_marked_calls(in, out);
	must(send(out, spare, SMALL, 0));
}

/* As gVisor's ptrace platform does: the tracer answers every call. */
static void by_emulation(void)
{
	struct user_regs_struct registers;
	struct iovec view = { &registers, sizeof(registers) };
	int child = must(fork()), status;

	if (!child) {
		must(ptrace(PTRACE_TRACEME, 0, 0, 0));
		kill(getpid(), SIGSTOP);
		ask_in_vain();
		__builtin_trap();
	}
	must(waitpid(child, &status, 0));
	must(ptrace(PTRACE_SETOPTIONS, child, 0, PTRACE_O_TRACESYSGOOD));
	do {
		must(ptrace(PTRACE_SYSEMU, child, 0, 0));
		must(waitpid(child, &status, 0));
		must(ptrace(PTRACE_GETREGSET, child, NT_PRSTATUS, &view));
		registers.RESULT = MARK;
		must(ptrace(PTRACE_SETREGSET, child, NT_PRSTATUS, &view));
	} while (WSTOPSIG(status) == (SIGTRAP | 0x80));
	kill(child, SIGKILL);
	send_lookalikes();
}

static volatile char selector;

static void stop_dispatching(int number)
{
	selector = SYSCALL_DISPATCH_FILTER_ALLOW;
}

/* As Wine does. */
static void by_dispatch(void)
{
	signal(SIGSYS, stop_dispatching);
	must(prctl(PR_SET_SYSCALL_USER_DISPATCH, PR_SYS_DISPATCH_ON, 0, 0, &selector));
	repeat(i, ROUNDS)
	{
		selector = SYSCALL_DISPATCH_FILTER_BLOCK;
		sendfile(i % 2 ? out : UNUSED, in, NULL, MARK);
	}
	send_lookalikes();
}
