/* The one ring that keeps all records in order. Records are built in place: a uprobe can be preempted, so a per-CPU
 * scratch buffer would not be safe. The kernel wakes the reader only when it has caught up, and the reader waits
 * between drains, so wake-ups come once a batch. */

BPF_RINGBUF_OUTPUT(ring, RING_PAGES);
BPF_ARRAY(counters, u64, COUNTERS);

#define SMALLEST_PIECE 64
/* The last eighth of the ring is kept for process records: content is shed before commands. */
#define CONTENT_ROOM (RING_BYTES - RING_BYTES / 8)

/* BCC 0.26 has no ringbuf_query method. It numbers maps from -1 down until it loads them, and the ring is the first. */
INLINE u64 ring_backlog(void) {
    return bpf_ringbuf_query((void *)bpf_pseudo_fd(BPF_PSEUDO_MAP_FD, -1), BPF_RB_AVAIL_DATA);
}

INLINE void count(u32 counter, u64 amount) {
    u64 *total = counters.lookup(&counter);
    if (total)
        __sync_fetch_and_add(total, amount);
}

/* Room for `size` bytes behind a copy of `head`. `capacity` must be a constant to the verifier. */
INLINE struct piece *reserve_piece(struct piece *head, u64 size, u64 capacity) {
    struct piece *piece = 0;
    if (head->kind == KIND_ARGUMENTS || ring_backlog() < CONTENT_ROOM)
        piece = ring.ringbuf_reserve(sizeof(struct piece) + capacity);
    if (!piece) {
        count(LOST_CONTENT_BYTES, size);
        return 0;
    }
    __builtin_memcpy(piece, head, sizeof(*head));
    piece->size = size;
    return piece;
}

INLINE void finish_piece(struct piece *piece, u64 size, long unreadable) {
    if (unreadable) {
        ring.ringbuf_discard(piece, 0);
        count(LOST_UNREADABLE_BYTES, size);
    } else {
        ring.ringbuf_submit(piece, 0);
    }
}

/* The power of two that holds `size`. The verifier walks each turn of the loop, so on every path it is a constant. */
INLINE u64 capacity_for(u64 size) {
    u64 capacity = SMALLEST_PIECE;
#pragma nounroll
    while (capacity < size && capacity < PIECE_BYTES) {
        capacity *= 2;
        OPAQUE(capacity);
    }
    return capacity;
}

INLINE void emit_user_piece(struct piece *head, u64 address, u64 size, u64 capacity) {
    struct piece *piece = reserve_piece(head, size, capacity);
    if (piece) {
        OPAQUE(size);
        finish_piece(piece, size, size > capacity || bpf_probe_read_user(piece + 1, size, (void *)address));
    }
}

/* Copies a buffer of the current process in pieces, moving `*position` (a field of `head`) along. */
INLINE void emit_user_buffer(struct piece *head, u32 *position, u64 address, u64 size, const u32 most_pieces) {
    u64 odd = size % PIECE_BYTES;
    if (odd)
        emit_user_piece(head, address, odd, capacity_for(odd));
    OPAQUE(size);
    *position += size % PIECE_BYTES;
    address += size % PIECE_BYTES;
    u64 pieces = size / PIECE_BYTES;
    if (pieces > most_pieces)
        count(LOST_CONTENT_BYTES, (pieces - most_pieces) * PIECE_BYTES);
    u64 end = address + pieces * PIECE_BYTES;
    OPAQUE(end);
#pragma nounroll
    for (u32 i = 0; i < most_pieces && address != end; i++) {
        emit_user_piece(head, address, PIECE_BYTES, PIECE_BYTES);
        *position += PIECE_BYTES;
        address += PIECE_BYTES;
    }
}

/* A piece without data. */
INLINE void emit_notice(struct piece *head, u32 kind) {
    head->kind = kind;
    head->size = 0;
    if (ring.ringbuf_output(head, sizeof(*head), 0))
        count(LOST_PROCESS_RECORDS, 1);
}
