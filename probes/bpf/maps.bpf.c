/*
 * Everything that user space reads or writes. BCC derives the Python types from these
 * structures, and abi.py passes the constants, so each is defined once.
 */

/* How to decode one system call: abi.Decoding. The table is indexed by the call's number. */
struct syscall {
	u8 role;       /* ROLE_*; 0 for a call that moves no bytes */
	u8 shape;      /* SHAPE_*: what its second argument points at */
	u8 flags_arg;  /* the argument that holds MSG_* flags, if any */
	u8 source_arg; /* the descriptors of a fast call */
	u8 target_arg;
	u8 slot; /* its place in process.calls */
	u16 padding;
};

struct sampler {
	u64 unsampled;
	u64 next_ns;
	u32 after_kib;
	u32 samples;
};

/* One program image in one process: exec ends it and starts another. */
struct process {
	u32 state;  /* STATE_*; first, so that a copy that finds it ended has the final counts */
	u32 tgid;   /* 0 once no call may count here */
	u64 key;    /* in `slots` */
	u64 cpu_ns; /* set when it ends */

	/* Every call reads these and few write them, so they are beside `tgid` and `serial`. */
	u32 phase;	 /* PHASE_* */
	u64 read_weight; /* of the stack that the next read is to give */

	u64 serial;	       /* never reused, unlike a PID; its low bits are the record's slot */
	u64 image;	       /* shared by forks, different after each exec */
	u64 started_ns;	       /* CLOCK_BOOTTIME */
	u64 origin_started_ns; /* the origin is the eldest ancestor with this image */
	u64 cgroup;
	u64 exe_inode;
	u64 exe_size;
	u32 pid; /* PIDs are as the monitor's namespace sees them */
	u32 origin_pid;
	u32 origin_parent_pid;
	u32 uid;
	char comm[16];
	char exe_name[48];

	u32 owner;   /* the user whose share the record takes */
	u32 unseen;  /* UNSEEN_* */
	u32 period;  /* the last in which it opened a tally, */
	u32 opened;  /* and how many */
	u32 reading; /* the last in which it added to `sources`, */
	u32 sources; /* and how many */

	/* The state of noting the files that it reads as it starts or reloads. */
	u32 has_old_file;
	u32 files;
	u64 start_ns;
	u64 last_file;

	u64 reads[SOURCES * 2]; /* bytes read, by SOURCE_*: in small calls, and in bulk */

	u64 ticks[TICK_USES]; /* by TICKS_* */

	/* From here to the samplers is what its threads tell each other, and so must share. */
	u32 heed; /* see chatter.bpf.c */

	/* Evidence of rebuffering across threads: how often a write followed a bulk read. */
	u64 turns;
	u64 last_bulk_inode;

	/* The latest bulk read: its struct end, its thread's identity, and the reading. */
	u64 bulk_source[2];
	u64 bulk_thread;
	u64 bulk_reading;

	/* The state of stack sampling. */
	struct sampler samplers[PATHS];
	u64 read_address;
	u64 read_flow; /* the second word of its tally_key */
	u64 read_fd;

	u64 calls[CALL_SLOTS * CALL_FIELDS];
};

struct tally_key {
	u64 serial;
	u16 port;  /* the listening port, or 0 */
	u8 path;   /* PATH_* */
	u8 source; /* KIND_* */
	u8 target;
	u8 traits; /* TRAIT_* */
	u8 tls;	   /* TLS_* */
	u8 bucket; /* of the size that the bouncing read asked for */
};

struct tally {
	u64 bytes;
	u64 calls;
	u64 next_sample; /* this and the next are of source sampling, and every call reads them */
	u32 reading;	 /* the last in which it was sampled; 0 if it is new */
	u32 chunk;	 /* the bucket's most common size, by majority vote */
	u16 votes;
	u16 tls_error;
	u64 reclaimed; /* the part of `bytes` that an unmatched tally already holds */
	u64 read;      /* into user space for these bytes, where that is not a bounce */
	u32 sending;   /* ticks in the calls that delivered these bytes, */
	u32 working;   /* and on the way there from their read */

	/* The state of source sampling. Places are in the tally's weight. */
	u64 reading_start;
	u64 expected; /* the weight of the reading before */
	u64 stratum, stratum_end;
	u64 unnamed; /* the weight of samples that were lost */
};

struct source_key {
	struct tally_key tally;
	u8 half;	 /* of the tallies */
	bool elsewhere;	 /* not the source of the bytes, but what another thread had just read */
	char ending[14]; /* seven letters at most; the rest is what would be padding */
	u64 name;	 /* its digest, and its key in `names` */
};

struct source {
	u64 weight;
	u64 samples;
	u64 ticks;
};

/* A file's folders, or an upstream's address. */
struct name {
	u64 form; /* FORM_* */
	u64 words[NAME_BYTES / 8];
};

struct start_file_key {
	u64 image;
	u64 inode;
	u64 changed_ns; /* CLOCK_REALTIME */
};

struct start_file {
	u64 start_ns; /* when its reader started, or was told to reload */
	u32 phase;
	u32 follows_old; /* its reader had read a file that has not changed */
	struct name folders;
	char name[96];
};

struct stack_key {
	u64 serial;
	u16 port;
	u8 source;
	u8 target;
	u16 path;
	u16 reading;
	u64 digest; /* of its snapshot */
};

/* The words of a stack that point into code, or further up the stack. */
struct snapshot {
	u64 weight;
	u64 pc;
	u32 count;
	u32 is_unwound;		 /* then the words are its frames, and have no places */
	u32 places[STACK_WORDS]; /* in bytes from the stack pointer, with PLACE_* */
	u64 words[STACK_WORDS];
};

struct signal_key {
	u32 pid;
	u32 number;
};

struct cgroup_path {
	char text[CGROUP_PATH_BYTES];
};

/* What the reader and the programs tell each other, in memory that both have mapped. */
struct board {
	u32 period;  /* its lowest bit picks the tallies in use */
	u32 reading; /* it changes with each, and is never 0 */
	u32 strata;  /* into which a tally's bytes are cut, in a reading like the last */
	u32 jiffies_a_tick;
	u32 edges; /* of the gaps in which calls go unseen; odd during one */
	u64 secret;
	u64 files_since_ns;  /* only files that changed later are noted; with 0, none */
	u64 zeros[16];	     /* a new tally, for which the stack has no room */
	u8 touched[RECORDS]; /* records that changed since it looked */
};

_Static_assert(sizeof(struct tally) <= sizeof(((struct board *)0)->zeros), "");

BPF_PROG_ARRAY(sequels, SEQUELS);
FLAT_ARRAY(syscalls, struct syscall, SYSCALL_NUMBERS);
BPF_F_TABLE("array", u32, struct board, boards, 1, BPF_F_MMAPABLE);

/* The entries taken from each POOL_*: by each owner, and then by everyone. */
BPF_F_TABLE("array", u32, u64, shares, POOLS *ACCOUNTS, BPF_F_MMAPABLE);

/*
 * Preallocated, since an allocation can fail under memory pressure. None of the counters is in
 * an LRU map: when one is full, newcomers are counted as dropped and the rest stay right.
 */
BPF_F_TABLE("array", u32, struct process, processes, RECORDS, BPF_F_MMAPABLE);
BPF_STACK(vacancies, u32, RECORDS);
BPF_HASH(slots, u64, u32, RECORDS); /* image_key() -> its record */

/* One fills while the other rests, so the reader can empty that without losing an addition. */
BPF_HASH(even_tallies, struct tally_key, struct tally, MAX_TALLIES);
BPF_HASH(odd_tallies, struct tally_key, struct tally, MAX_TALLIES);

BPF_HASH(stacks, struct stack_key, struct snapshot, MAX_STACKS);
BPF_HASH(sources, struct source_key, struct source, MAX_SOURCES);
BPF_HASH(names, u64, struct name, MAX_SOURCES / 2);
BPF_HASH(start_files, struct start_file_key, struct start_file, MAX_START_FILES);
BPF_HASH(signals, struct signal_key, u64, MAX_SIGNALS); /* when each was last sent */
BPF_ARRAY(drops, u64, DROP_CAUSES);

BPF_HASH(members, u32, u32, MAX_MEMBERS); /* PID -> MEMBER_* */
BPF_HASH(cgroup_paths, struct cgroup_path, u32, MAX_CGROUPS);
BPF_TABLE("lru_hash", u64, u32, cgroup_roots, 4096);
BPF_TABLE("lru_hash", u64, u32, cgroup_verdicts, 4096);

static __always_inline void drop(u32 cause, u64 amount)
{
	u64 *count = drops.lookup(&cause);

	if (count)
		add(*count, amount);
}

static __always_inline struct board *the_board(void)
{
	return value_of(FLAT_BOARDS);
}

/* Attaching takes a while, so the board says exactly when a gap begins and ends. */
static __always_inline bool is_in_gap(void)
{
	return the_board()->edges & 1;
}

static __always_inline struct syscall *syscall_of(u32 number)
{
	return likely(number < SYSCALL_NUMBERS) ? entry_at(syscalls, FLAT_SYSCALLS, number) : NULL;
}

/* What every run writes, in one line. */
struct cpu {
	u64 runs[GUARDS]; /* the kernel counts only those that it skips */
	s64 countdown;	  /* to the next run that is timed */
	u64 began_ns;
} __attribute__((aligned(CPU_WORDS * 8)));

FLAT_ARRAY(cpus, struct cpu, CPUS);

static __always_inline struct cpu *this_cpu(void)
{
	return entry_at(cpus, FLAT_CPUS, bpf_get_smp_processor_id());
}

static __always_inline void count_run(u32 guard)
{
#if PREEMPTIBLE
	this_cpu()->runs[guard]++;
#endif
}
