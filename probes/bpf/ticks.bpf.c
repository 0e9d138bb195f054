/*
 * Charges CPU time to copies. A clock's tick only marks the thread that it interrupts, and that
 * thread's next transfer decides what the time was spent on. So a call that no tick came before
 * pays for one comparison.
 */

#define MOST_TICKS    0xffff
#define WAKE_UP_BYTES 8 /* that a pool's thread writes to a socket, to wake its event loop */

static __always_inline bool is_goroutine(u64 regs);

/* Goroutines take turns on a thread, so one's ticks must not go to another's copy. */
static __always_inline u32 goroutine_of(u64 regs)
{
	return regs && is_goroutine(regs) ? follow(regs, REGS_GOROUTINE) : 0;
}

/* The saved registers hold no call's number while the thread runs its own code. */
static __always_inline u8 interrupted_role(u64 regs)
{
	u32 number = peek(u32, regs + REGS_NUMBER);
	struct syscall *how = syscall_of(number);

	return regs && how ? how->role : 0;
}

static __always_inline void count_tick(u16 *ticks)
{
	if (*ticks < MOST_TICKS)
		++*ticks;
}

static __always_inline void tick(void)
{
	u64 ids = bpf_get_current_pid_tgid();
	struct thread *thread = entry_at(threads, FLAT_THREADS, ids);
	struct process *process;
	u32 goroutine;
	struct meter *meter;
	u8 role;

	if (!ids || is_in_gap() || !(process = current_process(ids >> 32, false)))
		return;
	add(process->ticks[TICKS_ALL], 1);
	if (thread->identity != hash(process->serial) + (u32)ids) {
		add(process->ticks[TICKS_HELPING], 1); /* it has made no transfer at all */
		return;
	}
	meter = &thread->meter;
	role = interrupted_role(meter->regs);
	if (role == ROLE_READ) {
		count_tick(&meter->reading);
	} else if (role == ROLE_WRITE || role == ROLE_FAST) {
		count_tick(&meter->sending);
	} else {
		if ((goroutine = goroutine_of(meter->regs)) != meter->goroutine)
			meter->between = 0;
		meter->goroutine = goroutine;
		count_tick(&meter->between);
		if (!meter->serves)
			add(process->ticks[TICKS_HELPING], 1);
	}
}

int on_tick(void *ctx)
{
	tick();
	return 0;
}

BPF_PERCPU_ARRAY(ticked_jiffies, u64, 1);

/*
 * Where perf events are refused, the scheduler's tick stands in. Its timer is one of the few that
 * are marked hard, and it expires in every jiffy of a busy CPU, so each jiffy's first is taken.
 */
int on_timer(struct bpf_raw_tracepoint_args *ctx)
{
	u32 zero = 0;
	u64 *last, jiffy;

	if (!peek(u8, ctx->args[0] + hrtimer__is_hard) || !(last = ticked_jiffies.lookup(&zero)))
		return 0;
	jiffy = bpf_ktime_get_ns() / JIFFY_NS;
	if (jiffy == *last)
		return 0;
	*last = jiffy;
	/* At random, since tasks that share a CPU take their turns by this very tick. */
	if (bpf_get_prandom_u32() % the_board()->jiffies_a_tick == 0)
		tick();
	return 0;
}

/*
 * Whether the time before another read of the same source is the copy's. A compressor goes on with
 * its input after a write, and a large file takes a loop. A socket's next message is another job.
 */
static __always_inline bool is_amid_copy(struct run *run)
{
	bool shrinks = run->written && run->written < run->total - run->total / 8;
	bool loops = run->source.kind == KIND_FILE && !run->source.small;

	return run->unclaimed || shrinks || loops;
}

/* Holds the ticks since the thread's last transfer, if that one and this are steps of one copy. */
static __always_inline void hold_ticks(struct thread *thread, bool is_step)
{
	struct meter *meter = &thread->meter;
	u32 held = meter->held + meter->between;

	if (is_step && meter->between && meter->goroutine == goroutine_of(meter->regs))
		meter->held = held < MOST_TICKS ? held : MOST_TICKS;
	meter->between = 0;
}

static __always_inline bool has_ticks(struct thread *thread)
{
	return *(u64 *)&thread->meter.reading;
}

/* Before the read extends the run. It is the process's, as another thread may write its bytes. */
static __always_inline void charge_read(struct caller *caller, struct end *source, u64 bytes)
{
	struct thread *thread = caller->thread;
	struct meter *meter = &thread->meter;
	bool goes_on = thread->run.source.inode == source->inode;

	if (likely(!has_ticks(thread)))
		return;
	if (source->kind == KIND_FILE)
		add(caller->process->ticks[TICKS_READING_FILES], meter->reading);
	else if (bytes >= BULK_BYTES)
		add(caller->process->ticks[TICKS_READING_SOCKETS], meter->reading);
	hold_ticks(thread, goes_on && is_amid_copy(&thread->run));
	meter->reading = 0;
	if (!goes_on)
		meter->held = 0;
}

/* `source` is that of a copy, and 0 for other bytes. Returns the ticks that the tally was given. */
static __always_inline u32 charge_delivery(struct caller *caller, struct tally *tally, u64 source,
					   struct end *target, u64 bytes)
{
	struct thread *thread = caller->thread;
	struct meter *meter = &thread->meter;
	u32 sending = meter->sending, working = 0;
	bool ends_step = source && source == thread->run.source.inode;

	meter->serves |= target->kind == KIND_SOCKET && bytes > WAKE_UP_BYTES;
	if (likely(!has_ticks(thread)))
		return 0;
	/* A header or a line of a log may come between a read and its write. */
	hold_ticks(thread, ends_step || thread->run.unclaimed);
	if (ends_step)
		working = meter->held;
	if (ends_step || target->inode == thread->run.source.inode)
		meter->held = 0;
	meter->sending = meter->reading = 0;
	add(tally->sending, sending);
	add(tally->working, working);
	return sending + working;
}
