/*
 * Tells a call that ran from one that a sandbox answered in the kernel's place. Both reach
 * sys_exit, but the second has a made-up result and arguments that nothing has checked.
 *
 * The rest need nothing here. A call that seccomp fails moved no bytes, one that a tracer cancels
 * loses its number, and one that syscall user dispatch diverts never reaches sys_exit.
 */

#define SIGSYS_BIT  (1ULL << 30)
#define MAX_FILTERS 64

/* Since Linux 5.11 on x86, these bits have a word of their own. */
#if defined(thread_info__syscall_work)
#define WORK	      thread_info__syscall_work
#define WORK_SECCOMP  (1 << 0)
#define WORK_EMULATED (1 << 3)
#else
#define WORK	      thread_info__flags
#define WORK_SECCOMP  TIF_SECCOMP
#define WORK_EMULATED TIF_SYSCALL_EMU
#endif

/* A trap restores the result's register, which a real result may equal, and forces a SIGSYS. */
static __always_inline bool was_trapped(u64 task, u64 restored, u64 result)
{
	if (result != restored)
		return false;
	u64 pending = follow(task + task_struct__pending, sigpending__signal);

	return pending & ~follow(task, task_struct__blocked) & SIGSYS_BIT;
}

#if defined(seccomp_filter__notif) && defined(seccomp_filter__prev) &&     \
	defined(notification__next_id) && defined(task_struct__seccomp) && \
	defined(seccomp__filter)

/* A supervisor listens to one of a thread's filters at most. */
static __always_inline u64 listened_filter(u64 filter)
{
#pragma nounroll
	for (int depth = 0; depth < MAX_FILTERS; depth++) {
		if (!filter || follow(filter, seccomp_filter__notif))
			return filter;
		filter = follow(filter, seccomp_filter__prev);
	}
	return 0;
}

static __always_inline bool is_always_allowed(u64 filter, u32 number)
{
#if defined(seccomp_filter__cache) && defined(action_cache__allow_native) /* since Linux 5.11 */
	u64 bits = filter + seccomp_filter__cache + action_cache__allow_native;

	return peek(u8, bits + number / 8) >> number % 8 & 1;
#else
	return false;
#endif
}

/* Whether the kernel's own count of the thread's I/O, as in /proc/PID/io, grew by just that. */
static __always_inline bool was_charged(u64 task, struct sandbox *sandbox, bool reading, u64 bytes)
{
#if defined(task_io_accounting__rchar) && defined(task_io_accounting__wchar)
	u64 read = follow(task + task_struct__ioac, task_io_accounting__rchar);
	u64 written = follow(task + task_struct__ioac, task_io_accounting__wchar);
	u64 growth = reading ? read - sandbox->read : written - sandbox->written;

	sandbox->read = read;
	sandbox->written = written;
	return growth == bytes;
#else
	return false;
#endif
}

/* A supervisor may answer a call or let it go on, and the kernel keeps no note of which. */
static __always_inline bool may_be_supervisors(struct caller *caller, u32 number, u8 role,
					       s64 result)
{
	struct sandbox *sandbox = &caller->thread->sandbox;
	u64 filter = follow(caller->task + task_struct__seccomp, seccomp__filter), notices;
	bool asked, charged;

	if (sandbox->filter != filter)
		*sandbox =
			(struct sandbox){ .filter = filter, .listened = listened_filter(filter) };
	if (!sandbox->listened)
		return false;

	notices = follow(follow(sandbox->listened, seccomp_filter__notif), notification__next_id);
	asked = notices != sandbox->notices && !is_always_allowed(filter, number);
	sandbox->notices = notices;
	charged = was_charged(caller->task, sandbox, role == ROLE_READ, result);
	return asked && result > 0 && !charged;
}

#else
#define may_be_supervisors(...) false
#endif

static __always_inline bool has_run(struct caller *caller, u32 number, u8 role, u64 restored,
				    s64 result)
{
	u32 work = own(u32, caller->task + task_struct__thread_info + WORK);

	if (likely(!(work & (WORK_EMULATED | WORK_SECCOMP))))
		return true;
	if (work & WORK_EMULATED || was_trapped(caller->task, restored, result))
		return false;
	if (!may_be_supervisors(caller, number, role, result))
		return true;
	mark_unseen(caller, UNSEEN_SECCOMP);
	return false;
}
