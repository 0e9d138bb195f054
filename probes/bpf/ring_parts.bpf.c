/* Finds the task, files and buffers of an io_uring request, which have moved between kernels. */

#define SPLICE_FD_IN_FIXED (1U << 31)
#define XA_BITS		   6
#define RECENT_BUFFERS	   32 /* how far behind its ring's head a provided buffer is looked for */
#define RECVSEND_FIXED_BUF (1 << 2)
#define KEPT_VECTORS	   8

static __always_inline bool is_callers(u64 request)
{
#if defined(io_kiocb__task)
	u64 task = follow(request, io_kiocb__task);
#elif defined(io_kiocb__tctx) && defined(io_uring_task__task) /* Linux 6.13 moved it */
	u64 task = follow(follow(request, io_kiocb__tctx), io_uring_task__task);
#else
	u64 task = 0;
#endif
	return peek(u32, task + task_struct__tgid) == bpf_get_current_pid_tgid() >> 32;
}

static __always_inline u64 registered_file(u64 ring, u32 index)
{
	u64 files = ring + io_ring_ctx__file_table, file = 0;
	struct table table;

#if defined(io_file_table__files) && defined(io_ring_ctx__nr_user_files)
	table.entries = follow(files, io_file_table__files);
	table.size = peek(u32, ring + io_ring_ctx__nr_user_files);
	file = entry_of(table, index);
#elif defined(io_file_table__data) && defined(io_rsrc_data__nodes) && defined(io_rsrc_data__nr) && \
	defined(io_rsrc_node__file_ptr) /* since Linux 6.13 */
	table.entries = follow(files + io_file_table__data, io_rsrc_data__nodes);
	table.size = peek(u32, files + io_file_table__data + io_rsrc_data__nr);
	file = follow(entry_of(table, index), io_rsrc_node__file_ptr);
#endif
	return file & ~7ULL; /* the low bits are flags */
}

static __always_inline u64 spliced_file(u64 ring, u64 request)
{
	u32 fd = peek(u32, request + io_splice__splice_fd_in);

	if (peek(u32, request + io_splice__flags) & SPLICE_FD_IN_FIXED)
		return registered_file(ring, fd);
	return entry_of(descriptor_table(bpf_get_current_task()), fd);
}

/* Since Linux 6.10 a receive forgets the buffer that it took, so its id is found in the ring. */
static __always_inline u64 provided_buffer(u64 ring, u64 request, u16 id)
{
#if defined(io_ring_ctx__io_bl_xa) && defined(io_sr_msg__buf_group) &&        \
	defined(io_buffer_list__buf_ring) && defined(io_buffer_list__head) && \
	defined(io_buffer_list__mask)
	u64 list = follow(ring + io_ring_ctx__io_bl_xa, xarray__xa_head), entry;
	u16 group = peek(u16, request + io_sr_msg__buf_group), head, mask;

#pragma nounroll
	for (int level = 0; level < 3 && (list & 3) == 2; level++) { /* an inner node is tagged */
		u64 slot = group >> peek(u8, list - 2 + xa_node__shift) & ((1 << XA_BITS) - 1);

		list = follow(list - 2 + xa_node__slots, slot * sizeof(u64));
	}
	head = peek(u16, list + io_buffer_list__head);
	mask = peek(u16, list + io_buffer_list__mask); /* 0 if the buffers are not in a ring */
	list = follow(list, io_buffer_list__buf_ring);
#pragma nounroll
	for (int back = 1; mask && back <= RECENT_BUFFERS; back++) {
		entry = list + ((head - back) & mask) * sizeof__io_uring_buf;
		if (peek(u16, entry + io_uring_buf__bid) == id)
			return follow(entry, io_uring_buf__addr);
	}
#endif
	return 0;
}

struct kept_vectors {
	u64 count;
	struct user_iovec vectors[KEPT_VECTORS];
};

BPF_TABLE("lru_hash", u64, struct kept_vectors, messages, MAX_STREAMS); /* by request */

/* Since Linux 6.10 a message's vectors are imported on submission, and gone by its completion. */
static __always_inline void keep_vectors(u64 request)
{
#if defined(io_async_msghdr__msg) && defined(iov_iter__ubuf)
	u64 state = follow(request, io_kiocb__async_data);
	u64 walk = state + io_async_msghdr__msg + msghdr__msg_iter;
	struct kept_vectors kept = {
		.count = follow(walk, iov_iter__nr_segs),
		.vectors = { { follow(walk, iov_iter__ubuf), follow(walk, iov_iter__count) } },
	};
	u64 count = bounded(kept.count, KEPT_VECTORS + 1);

	/* With a registered buffer they are imported later, and `walk` is an earlier request's. */
	if (!state || !count || peek(u16, request + io_sr_msg__flags) & RECVSEND_FIXED_BUF) {
		messages.delete(&request);
		return;
	}
	if (count > 1)
		read_kernel(kept.vectors, count * sizeof(*kept.vectors), kept.vectors[0].base);
	messages.update(&request, &kept);
#endif
}
