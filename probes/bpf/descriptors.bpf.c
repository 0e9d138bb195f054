/*
 * What a descriptor refers to, asked of the kernel on every call, since a number may be closed
 * and reused at any time.
 */

#define S_IFMT	 0170000
#define S_IFSOCK 0140000
#define S_IFREG	 0100000
#define S_IFBLK	 0060000
#define S_IFIFO	 0010000

#define NR_OPEN_DEFAULT 64

/* One end of a transfer. */
struct end {
	u64 inode; /* its number mixed into its address, since either alone is reused */
	u16 port;
	u8 kind;
	u8 small;
	u8 tls; /* of a destination */
	u8 tls_error;
	u16 origin; /* of a source: its slot in `origins` */
};

/* What is known of a socket. Its slot may go to another, which only loses the signs of TLS. */
struct connection {
	u64 port;  /* the listening port, which never changes, under the rest of a hash */
	u32 reads; /* the last four sizes, a byte each */
	u8 tls;	   /* TLS_* */
	u8 tls_error;
	u8 stage;   /* of a handshake */
	u8 records; /* the weight of writes that had the size of full records */
};

FLAT_ARRAY(connections, struct connection, 1 << PORT_BITS);

static __always_inline struct connection *connection_of(struct end *end)
{
	return entry_at(connections, FLAT_CONNECTIONS, hash((u32)end->inode) >> (64 - PORT_BITS));
}

static __always_inline u16 port_of(u64 file, struct end *end)
{
	struct connection *known = connection_of(end);
	u64 tag = hash(end->inode) & ~0xffffULL, word, sk;

	word = *(volatile u64 *)&known->port;
	if (unlikely((word ^ tag) >> 16)) {
		sk = sock_of(file);
		word = tag | listening_port(sk);
		*known = (struct connection){
			.port = word,
			.tls = (u16)word && kernel_encrypts(sk) ? TLS_KERNEL : TLS_UNKNOWN,
		};
	}
	return word;
}

static __always_inline void describe(u64 file, struct end *end)
{
	WINDOW(inode, follow(file, file__f_inode), 0,
	       greater(inode__i_mode, greater(inode__i_ino, inode__i_size)) + 8);

	end->inode = inode ^ through(inode, u64, inode__i_ino) << 32;
	switch (through(inode, u16, inode__i_mode) & S_IFMT) {
	case S_IFSOCK:
		end->kind = KIND_SOCKET;
		end->port = port_of(file, end);
		break;
	case S_IFREG:
		end->kind = KIND_FILE;
		end->small = through(inode, u64, inode__i_size) <= SMALL_FILE_BYTES;
		break;
	case S_IFBLK:
		end->kind = KIND_FILE;
		break;
	case S_IFIFO:
		end->kind = KIND_PIPE;
		break;
	default:
		/* Another thread closed it while the call was returning. */
		if (unlikely(!file))
			drop(DROP_CLOSED_DESCRIPTORS, 1);
	}
}

/* An array of pointers, whose index a program may have chosen. */
struct table {
	u64 entries;
	u32 size;
};

static __always_inline u64 entry_of(struct table table, u32 index)
{
	return likely(index < table.size) ? follow(table.entries, (u64)index * sizeof(u64)) : 0;
}

static __always_inline struct table descriptor_table(u64 task)
{
	u64 files = follow(task, task_struct__files), current = follow(files, files_struct__fdt);

	/* The first table is embedded, which saves a read until the process outgrows it. */
	if (current == files + files_struct__fdtab)
		return (struct table){ files + files_struct__fd_array, NR_OPEN_DEFAULT };

	WINDOW(fdt, current, 0, greater(fdtable__max_fds, fdtable__fd) + 8);
	return (struct table){ through(fdt, u64, fdtable__fd),
			       through(fdt, u32, fdtable__max_fds) };
}
