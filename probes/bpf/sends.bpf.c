/*
 * Finds the fast calls that are under way, since one sendfile can last an hour. It is a task
 * iterator: it runs in the reader's thread, and adds nothing to any watched call.
 *
 * sendfile and copy_file_range pass a file's pages through a pipe that is the thread's own. The
 * pipe's indices count up from 0, and splice_direct_to_actor() resets them as it returns. So its
 * tail says how far this one call has got, whatever its target is and whatever that took before.
 */

struct send {
	struct tally_key key;
	u64 call;
	u32 thread;
	u32 pages;	/* that the target has taken */
	u64 connection; /* 0 unless the target is plain TCP */
	u64 sequence;
	char ending[8];
	struct name name; /* of its file; FORM_NONE if that is not known */
};

struct iterator_meta {
	void *output;
};

struct task_iterator {
	struct iterator_meta *meta;
	void *task;
};

BPF_ARRAY(sends, struct send, 1); /* room to build one in */
BPF_ARRAY(send_namings, struct naming, 1);

static long (*const write_out)(void *output, void *data, u32 size) = (void *)BPF_FUNC_seq_write;

#ifdef TASK_REGS_HELPER
static u64 (*const task_regs)(void *task) = (void *)TASK_REGS_HELPER;
#else
/* Before Linux 5.15 there is no helper, and the registers are at the very top of the stack. */
static __always_inline u64 task_regs(void *task)
{
	u64 area = follow((u64)task, task_struct__stack_vm_area);
	u64 bytes = (u64)peek(u32, area + vm_struct__nr_pages) * PAGE_BYTES;

	return follow((u64)task, task_struct__stack) + bytes - sizeof__pt_regs;
}
#endif

/* It rises as each fast call ends, and so tells one of a thread's calls from the next. */
static __always_inline u64 writes_by(u64 task)
{
	return follow(task + task_struct__ioac, task_io_accounting__syscw);
}

/* A fast call's descriptors are among its first three arguments. Either may have been closed. */
static __always_inline u64 describe_argument(u64 task, u64 regs, u8 index, struct end *end)
{
	u64 offset = index == 0 ? REGS_ARG0 : index == 1 ? REGS_ARG1 : REGS_ARG2;
	u64 file = entry_of(descriptor_table(task), peek(u32, regs + offset));

	if (file)
		describe(file, end);
	return file;
}

static __always_inline void name_send(struct send *send, u64 task, u64 file)
{
	u32 zero = 0;
	struct naming *naming = send_namings.lookup(&zero);
	struct origin origin = {};

	if (!naming)
		return;
	locate_file(file + file__f_path, &origin);
	if (!file || !name_origin(naming, &origin, task))
		clear_name(naming);
	__builtin_memcpy(&send->name, &naming->name, sizeof(send->name));
	__builtin_memcpy(send->ending, &naming->ending, sizeof(send->ending));
}

/* After the pages, so that bytes that go between the two looks are in neither count. */
static __always_inline void note_sequence(struct send *send, u64 file, struct end *target)
{
	u64 sk = target->kind == KIND_SOCKET ? sock_of(file) : 0;
	bool is_plain = stream_protocol(sk) == IPPROTO_TCP &&
			!follow(sk, inet_connection_sock__icsk_ulp_ops);

	send->connection = is_plain ? target->inode : 0;
	send->sequence = is_plain ? peek(u32, sk + tcp_sock__write_seq) : 0;
}

/* Its first call may be this one, so it may have no record yet. */
static __always_inline struct process *process_of(u64 task)
{
	u32 tgid = peek(u32, task + task_struct__tgid), *found, slot;
	u64 key = image_key(task, tgid);

	if (!slots.lookup(&key) && enrol(task, tgid, key) && !live_threads(task))
		retire(task, 0); /* it exited meanwhile, and found no record to end */
	if (!(found = slots.lookup(&key)))
		return NULL;
	slot = *found;
	return processes.lookup(&slot);
}

int on_each_thread(struct task_iterator *ctx)
{
	struct end source = {}, target = {};
	void *thread = ctx->task;
	u64 task, pipe, call, regs, file;
	struct process *process;
	struct syscall *how;
	struct send *send;
	u32 number, zero = 0;

	if (!thread)
		return 0;
	/* Read anew, so that the verifier takes it for a number, as every other address here is. */
	read_kernel(&task, sizeof(task), (u64)&ctx->task);
	if (!(pipe = follow(task, task_struct__splice_pipe)))
		return 0;
	call = writes_by(task);
	if (!peek(u32, pipe + pipe_inode_info__head) || !exe_file(task))
		return 0;

	regs = task_regs(thread);
	number = peek(u32, regs + REGS_NUMBER);
	how = syscall_of(number);
	if (!how || how->role != ROLE_FAST || !(send = sends.lookup(&zero)) ||
	    !(process = process_of(task)))
		return 0;

	refresh_identity(process, task);
	name_send(send, task, describe_argument(task, regs, how->source_arg, &source));
	file = describe_argument(task, regs, how->target_arg, &target);
	set_target(&send->key, process->serial, &target);
	set_source(&send->key, &source, &target);
	send->key.path = PATH_FAST;
	send->call = call;
	send->thread = peek(u32, task + task_struct__pid);
	send->pages = peek(u32, pipe + pipe_inode_info__tail);
	note_sequence(send, file, &target);
	/* The thread ran on meanwhile, and all this may be of its next call. */
	if (call == writes_by(task))
		write_out(ctx->meta->output, send, sizeof(*send));
	return 0;
}
