/* Everything that the kernel and Python share. collector/host/records.py reads this file, so keep to flat
 * structs of fixed-width fields without padding holes, and to enums with a value on every name.
 * A pid is always the id in the collector's PID namespace; a time is nanoseconds since boot. */

enum kind {
    KIND_FORK = 1,
    KIND_EXEC = 2,
    KIND_EXIT = 3,
    KIND_CONNECT = 4,
    KIND_ARGUMENTS = 5, /* a chunk of argv and the environment; all chunks precede their KIND_EXEC */
    KIND_SENT = 6,
    KIND_RECEIVED = 7,
    KIND_CLOSED = 8,
    KIND_HELLO = 9,    /* a TLS ClientHello on the wire, for its server name */
    KIND_OPAQUE = 10,  /* TLS data left on the wire, and no probe saw it written */
    KIND_JOINED = 11,  /* a WebSocket whose opening was not seen */
    KIND_INBOUND = 12, /* the first bytes of a POST that a server received: `handle` is the port, if no pid is known */
    KIND_BUSY = 13,    /* a process makes hundreds of TLS writes a second */
    KIND_SOCKET = 14,  /* the socket under a TLS stream: `sent` is its local port, and `received` its remote one */
};

enum counter {
    LOST_PROCESS_RECORDS = 0,
    LOST_CONTENT_BYTES = 1,
    LOST_UNREADABLE_BYTES = 2,
    LOST_MAP_UPDATES = 3,
    LOST_PROCESSES = 4, /* records of a process group that floods the ring */
    COUNTERS = 5,
};

enum limit {
    CHUNK_BYTES = 65536,
    BUFFER_CHUNKS = 512,   /* 32 MB in one read or write */
    ARGUMENT_CHUNKS = 96,  /* the kernel allows argv and the environment 6 MB */
    NAMES_BYTES = 4096,
};

enum mark {
    MARK_KILL = 1,
    MARK_LAST_REPLY = 2, /* the same, and a fork kills too: the signal is held back, and it must not outlive a child */
};

struct head {
    u32 kind;
    u32 pid;
    u64 time;
};

struct fork_record {
    u32 kind;
    u32 pid;
    u64 time;
    u64 birth;
    u32 ppid;
    u32 uid;
};

struct exec_record {
    u32 kind;
    u32 pid;
    u64 time;
    u64 birth;
    u64 inode;       /* of the program; for a script, of its interpreter */
    u32 ppid;
    u32 uid;
    u32 argv_bytes;
    u32 names_bytes;
    u32 is_script;
    u32 cwd_is_whole;
    u64 has_input;   /* its standard input is a pipe or a file, and not its parent's */
    char comm[16];
    char names[4352]; /* the path given to exec, then the cwd's parts from leaf to root, each ended by a NUL */
};

struct exit_record {
    u32 kind;
    u32 pid;
    u64 time;
    u32 status; /* as wait() gives it */
    u32 oom;    /* the OOM killer chose it */
};

struct connect_record {
    u32 kind;
    u32 pid;
    u64 time;
    u64 network; /* inode of the network namespace */
    u32 family;
    u32 port;
    char address[16];
};

/* `size` bytes follow. Both positions travel with every chunk, so any later chunk reveals a hole in either direction. */
struct chunk {
    u32 kind;
    u32 pid;
    u64 time;
    u64 handle;   /* the TLS object's address, or the socket's ports and peer */
    u64 stream;   /* unique: a handle gets a new one whenever capture starts afresh */
    u32 sent;     /* positions wrap at 2^32; on a socket they are TCP sequence numbers */
    u32 received;
    u32 size;
    u16 requests; /* how many have begun on this stream */
    u8 on_wire;   /* taken from packets, which may come twice or out of order */
    u8 early;     /* read while another thread's write had not returned: it may answer bytes that are yet to come */
};

/* An IPv6 address is cut to its last four bytes, which also makes an IPv4-mapped one equal to the plain one. */
struct socket_key {
    char local[4];
    char remote[4];
    u16 local_port;
    u16 remote_port;
};

struct socket_state {
    u64 stream;
    u16 requests;
    u16 mode;
    u32 pid;
    u64 last_sent;
    u32 is_tls;
    u32 was_opaque;
};
