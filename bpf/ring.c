/* The one ring that keeps all records in order. Records are built in place: a uprobe can be preempted, so a per-CPU
 * scratch buffer would not be safe.
 *
 * No record wakes the reader: that would cost more than all else, once for each token of a reply. Two small rings serve
 * as wake-ups instead, each signalled while it is not empty. A record that signals neither waits for the next drain. */

BPF_RINGBUF_OUTPUT(ring, 1); /* BCC makes each map as it compiles. The loader makes this one of RING_BYTES. */
/* A process or a connection began or ended, or the ring is filling. */
BPF_RINGBUF_OUTPUT(news_wakeup, 1);
/* A turn of a conversation may have ended. The reader listens only while a breaker may have to act on that. */
BPF_RINGBUF_OUTPUT(turn_wakeup, 1);
BPF_ARRAY(counters, u64, COUNTERS);

#define SECOND 1000000000ull
#define SMALLEST_CHUNK 64
/* The ring's last sixteenth is kept for process records, and one more for their arguments: content is shed first. */
#define KEPT_ROOM (RING_BYTES / 16)

/* BCC 0.26 has no ringbuf_query method. It numbers maps from -1 down until it loads them, and these are the first. */
#define UNREAD(map) bpf_ringbuf_query((void *)bpf_pseudo_fd(BPF_PSEUDO_MAP_FD, map), BPF_RB_AVAIL_DATA)
#define RING -1
#define NEWS_WAKEUP -2
#define TURN_WAKEUP -3

INLINE u64 ring_backlog(void) {
    return UNREAD(RING);
}

INLINE void wake_for_news(void) {
    u64 nothing = 0;
    if (!UNREAD(NEWS_WAKEUP))
        news_wakeup.ringbuf_output(&nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

INLINE void wake_for_turn(void) {
    u64 nothing = 0;
    if (!UNREAD(TURN_WAKEUP))
        turn_wakeup.ringbuf_output(&nothing, sizeof(nothing), BPF_RB_FORCE_WAKEUP);
}

INLINE void count(u32 counter, u64 amount) {
    u64 *total = counters.lookup(&counter);
    if (total)
        __sync_fetch_and_add(total, amount);
}

INLINE void emit_record(void *record, const u64 size) {
    if (ring.ringbuf_output(record, size, BPF_RB_NO_WAKEUP))
        count(LOST_PROCESS_RECORDS, 1);
    wake_for_news();
}

struct share {
    u64 bytes;
    u64 last;
};

/* A process, or a process group -> what it has put into the ring while that was over half full. */
BPF_TABLE("lru_hash", u32, struct share, shares, 1024);

/* Once the ring is half full, each owner may add an eighth of its size, and no more: the rest is left for the others. */
INLINE bool take_share(u32 owner, u64 size, u64 now) {
    struct share share = {.bytes = size, .last = now};
    struct share *before = shares.lookup(&owner);
    if (before && before->last + SECOND > now)
        share.bytes += before->bytes;
    shares.update(&owner, &share);
    return share.bytes <= RING_BYTES / 8;
}

INLINE bool is_within_share(struct chunk *head, u64 size, u64 backlog) {
    if (backlog < RING_BYTES / 2 || take_share(head->pid, sizeof(*head) + size, head->time))
        return true;
    count(LOST_CONTENT_BYTES, size);
    return false;
}

/* Room for `size` bytes behind a copy of `head`. `capacity` must be a constant to the verifier. */
INLINE struct chunk *reserve_chunk(struct chunk *head, u64 size, u64 capacity) {
    struct chunk *chunk = 0;
    u64 other_kind = head->kind ^ KIND_ARGUMENTS;
    OPAQUE(other_kind);
    u64 is_content = -other_kind >> 63; /* without a branch, which would be a second way round the callers' loops */
    OPAQUE(is_content);
    if (ring_backlog() + is_content * KEPT_ROOM < RING_BYTES - KEPT_ROOM)
        chunk = ring.ringbuf_reserve(sizeof(struct chunk) + capacity);
    if (!chunk) {
        count(LOST_CONTENT_BYTES, size);
        return 0;
    }
    __builtin_memcpy(chunk, head, sizeof(*head));
    chunk->size = size;
    return chunk;
}

INLINE void finish_chunk(struct chunk *chunk, u64 size, long unreadable) {
    if (unreadable) {
        ring.ringbuf_discard(chunk, BPF_RB_NO_WAKEUP);
        count(LOST_UNREADABLE_BYTES, size);
    } else {
        ring.ringbuf_submit(chunk, BPF_RB_NO_WAKEUP);
    }
}

/* The power of two that holds `size`. The verifier walks each turn of the loop, so on every path it is a constant. */
INLINE u64 capacity_for(u64 size) {
    u64 capacity = SMALLEST_CHUNK;
    OPAQUE(size); /* or a newer LLVM drops the loop's bound for the caller's, which the verifier may not know of */
#pragma nounroll
    while (capacity < size && capacity < CHUNK_BYTES) {
        capacity *= 2;
        OPAQUE(capacity);
    }
    return capacity;
}

INLINE bool emit_user_chunk(struct chunk *head, u64 address, u64 size, u64 capacity) {
    struct chunk *chunk = reserve_chunk(head, size, capacity);
    if (!chunk)
        return false;
    OPAQUE(size);
    bool unreadable = size > capacity || read_user(chunk + 1, size, (void *)address);
    finish_chunk(chunk, size, unreadable);
    return !unreadable;
}

/* The verifier walks a loop again for each path that reaches it knowing something else. A copy in place makes it forget
 * a value, and it compares paths only after a few jumps, which calls are. */
#define FORGET(variable) read_kernel(&(variable), sizeof(variable), &(variable))
INLINE void merge_paths(void) {
    u64 nothing = 0;
    FORGET(nothing);
    FORGET(nothing);
    FORGET(nothing);
}

/* Copies a buffer of the current process in chunks, moving `*position` (a field of `head`) along. The first whole chunk
 * that fails ends the copy: with more than one way round the loop, the verifier of Linux 6.1 gives up. */
INLINE void emit_user_buffer(struct chunk *head, u32 *position, u64 address, u64 size, const u32 most_chunks) {
    u64 odd = size % CHUNK_BYTES;
    if (odd)
        emit_user_chunk(head, address, odd, capacity_for(odd));
    OPAQUE(size);
    *position += size % CHUNK_BYTES;
    if (size < CHUNK_BYTES)
        return;
    u64 bounds[] = {address + size % CHUNK_BYTES, address + size};
    FORGET(*head);
    FORGET(bounds);
    merge_paths();
    address = bounds[0];
    u64 end = bounds[1];
#pragma nounroll
    for (u32 i = 0; i < most_chunks && address != end; i++) {
        bool copied = emit_user_chunk(head, address, CHUNK_BYTES, CHUNK_BYTES);
        *position += CHUNK_BYTES;
        address += CHUNK_BYTES;
        if (!copied)
            break;
    }
    if (address != end)
        count(LOST_CONTENT_BYTES, end - address);
}

/* A chunk without data. */
INLINE void emit_notice(struct chunk *head, u32 kind) {
    head->kind = kind;
    head->size = 0;
    emit_record(head, sizeof(*head));
}
