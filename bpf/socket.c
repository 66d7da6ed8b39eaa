/* Plain HTTP, and TLS that no probe saw. A tracepoint learns which process opened each connection, and two cgroup hooks
 * copy from those alone. A hook is told the socket of each packet, so it does not matter how NAT rewrites the packet,
 * nor in which network namespace. No system call is traced, so other threads pay nothing. */

#define TCP_ESTABLISHED 1
#define TCP_SYN_SENT 2
#define TCP_CLOSE 7
#define TCP_FIN 0x01
#define AF_INET6 10
#define SHORTEST_HEADER 20 /* of IPv4, and of TCP */
#define IPV6_HEADER 40
#define PROTOCOL_TCP 6
#define LARGEST_SEGMENT (512 << 10) /* the kernel's GSO_MAX_SIZE */
#define LET_THROUGH 1
#define TLS_CIPHER_CHANGE 0x14
#define TLS_HANDSHAKE 0x16
#define TLS_DATA 0x17
/* Longer than the end of a handshake, shorter than any request to a model. */
#define SMALLEST_REQUEST 140

_Static_assert(offsetof(struct socket_state, mode) == offsetof(struct stream, mode), "it begins with a stream");

BPF_TABLE("lru_hash", u64, u32, connecting, 4096);
/* Not LRU: an evicted connection would never be followed again, and nothing could count that. */
BPF_HASH(sockets, struct socket_key, struct socket_state, 32768);
/* By local port, what spares most packets a hash lookup. It is 0 if no followed connection has had the port, as for a
 * server. If the latest one speaks TLS, whose replies are of no interest, it is that one's far end. */
BPF_ARRAY(client_ports, u64, 65536);
#define WAS_FOLLOWED 1

INLINE u64 far_end(volatile struct __sk_buff *packet) {
    return (u64)(packet->remote_ip4 + packet->remote_ip6[3]) << 32 | packet->remote_port;
}

INLINE u64 handle_of(struct socket_key *key) {
    return (u64)*(u32 *)key->remote << 32 | (u64)key->remote_port << 16 | key->local_port;
}

INLINE void read_key(struct socket_key *key, u64 sock) {
    bool six = FIELD(u16, sock, sock_common, skc_family) == AF_INET6;
    u64 local = six ? OFFSET(sock_common, skc_v6_rcv_saddr) + 12 : OFFSET(sock_common, skc_rcv_saddr);
    u64 remote = six ? OFFSET(sock_common, skc_v6_daddr) + 12 : OFFSET(sock_common, skc_daddr);
    read_kernel(key->local, 4, (void *)(sock + local));
    read_kernel(key->remote, 4, (void *)(sock + remote));
    key->local_port = __builtin_bswap16(FIELD(u16, sock, inet_sock, inet_sport));
    key->remote_port = __builtin_bswap16(FIELD(u16, sock, sock_common, skc_dport));
}

INLINE void on_connect(u64 sock) {
    u32 pid = current_pid();
    if (!pid) {
        connecting.delete(&sock);
        return;
    }
    if (connecting.update(&sock, &pid))
        count(LOST_MAP_UPDATES, 1);
    u64 network = FIELD(u64, sock, sock_common, skc_net);
    struct connect_record record = {.kind = KIND_CONNECT, .pid = pid, .time = bpf_ktime_get_boot_ns(),
                                    .network = FIELD(u32, network + OFFSET(net, ns), ns_common, inum),
                                    .family = FIELD(u16, sock, sock_common, skc_family),
                                    .port = __builtin_bswap16(FIELD(u16, sock, sock_common, skc_dport))};
    u64 address = record.family == AF_INET6 ? OFFSET(sock_common, skc_v6_daddr) : OFFSET(sock_common, skc_daddr);
    read_kernel(record.address, sizeof(record.address), (void *)(sock + address));
    emit_record(&record, sizeof(record));
}

/* Only the change to SYN_SENT runs in the process, and it has no local port yet. For the later ones, being in our
 * maps is the proof of scope. */
int on_inet_sock_set_state(u64 *args) {
    u64 sock = args[0];
    int before = args[1], after = args[2];
    struct socket_key key __attribute__((aligned(4))) = {};
    if (after == TCP_SYN_SENT) {
        on_connect(sock);
    } else if (before == TCP_SYN_SENT) {
        u32 *pid = connecting.lookup(&sock);
        if (!pid)
            return 0;
        struct socket_state state = {.pid = *pid};
        connecting.delete(&sock);
        read_key(&key, sock);
        if (after != TCP_ESTABLISHED)
            return 0;
        u32 port = key.local_port;
        u64 used = WAS_FOLLOWED;
        client_ports.update(&port, &used);
        if (sockets.update(&key, &state))
            count(LOST_MAP_UPDATES, 1);
    } else if (after == TCP_CLOSE) {
        read_key(&key, sock);
        struct socket_state *state = sockets.lookup(&key);
        if (!state)
            return 0;
        struct chunk head = {.pid = state->pid, .time = bpf_ktime_get_boot_ns(), .handle = handle_of(&key),
                             .stream = state->stream, .on_wire = 1};
        if (is_captured((struct stream *)state))
            emit_notice(&head, KIND_CLOSED);
        sockets.delete(&key);
    }
    return 0;
}

/* Runs in a process that has just read from a TCP socket, and is attached only while the breaker can halt an agent. No
 * hook comes before a plain request leaves, so the breaker meets the agent here, at the reply to the one before. */
int on_tcp_rcv_space_adjust(u64 *args) {
    u32 pid = current_pid();
    if (!pid || !(gates.lookup(&pid) || marks.lookup(&pid)))
        return 0;
    struct socket_key key __attribute__((aligned(4))) = {};
    read_key(&key, args[0]);
    struct socket_state *state = sockets.lookup(&key);
    if (state && !state->is_tls && state->requests) {
        enforce(pid);
        wait_at_gate(pid);
    }
    return 0;
}

struct segment {
    u32 sequence;
    u32 acknowledged;
    u32 start;
    u32 size;
    u32 flags;
};

/* The headers are read in place, which every server's packets pay less for than for copies. TCP keeps them linear. */
INLINE bool parse_segment(struct __sk_buff *packet, struct segment *segment) {
    u8 *ip = (u8 *)(u64)packet->data, *limit = (u8 *)(u64)packet->data_end;
    if (ip + SHORTEST_HEADER > limit)
        return false;
    u32 start, end;
    if (ip[0] >> 4 == 4 && ip[9] == PROTOCOL_TCP) {
        start = (ip[0] & 15) * 4;
        end = ip[2] << 8 | ip[3];
    } else if (ip[0] >> 4 == 6 && ip[6] == PROTOCOL_TCP) {
        start = IPV6_HEADER;
        end = start + (ip[4] << 8 | ip[5]);
    } else {
        return false;
    }
    u8 *tcp = ip + start;
    if (tcp + SHORTEST_HEADER > limit)
        return false;
    /* A segment over 64 KB states no length. */
    if (end <= start)
        end = packet->len;
    segment->sequence = __builtin_bswap32(*(u32 *)(tcp + 4));
    segment->acknowledged = __builtin_bswap32(*(u32 *)(tcp + 8));
    segment->flags = tcp[13];
    segment->start = start + (tcp[12] >> 4) * 4;
    segment->size = end - segment->start;
    return end >= segment->start;
}

INLINE bool emit_packet_chunk(struct chunk *head, struct __sk_buff *packet, u32 start, u64 size, u64 capacity) {
    struct chunk *chunk = reserve_chunk(head, size, capacity);
    if (!chunk)
        return false;
    u64 last = size - 1;
    OPAQUE(last);
    long unreadable = 1;
    if (last < capacity) {
        OPAQUE(last);
        unreadable = bpf_skb_load_bytes(packet, start, chunk + 1, last + 1);
    }
    finish_chunk(chunk, size, unreadable);
    return !unreadable;
}

/* As much of a payload's start as one chunk holds. */
INLINE void emit_opening(struct chunk *head, struct __sk_buff *packet, u32 start, u64 size) {
    if (size > CHUNK_BYTES)
        size = CHUNK_BYTES;
    emit_packet_chunk(head, packet, start, size, capacity_for(size));
}

/* A whole payload, which on the loopback of newer kernels fills several chunks. It is to a packet what emit_user_buffer
 * is to a process's memory, and leaves `*position` (a field of `head`) at the payload's start. */
INLINE void emit_payload(struct chunk *head, u32 *position, struct __sk_buff *packet, u32 start, u64 size) {
    u64 odd = size % CHUNK_BYTES;
    if (odd)
        emit_packet_chunk(head, packet, start, odd, capacity_for(odd));
    OPAQUE(size);
    if (size < CHUNK_BYTES)
        return;
    u32 bounds[] = {start + size % CHUNK_BYTES, start + size, *position};
    *position += size % CHUNK_BYTES;
    FORGET(*head);
    FORGET(bounds);
    merge_paths();
    u32 at = bounds[0], end = bounds[1];
#pragma nounroll
    for (u32 i = 0; i < LARGEST_SEGMENT / CHUNK_BYTES && at != end; i++) {
        bool copied = emit_packet_chunk(head, packet, at, CHUNK_BYTES, CHUNK_BYTES);
        *position += CHUNK_BYTES;
        at += CHUNK_BYTES;
        if (!copied)
            break;
    }
    if (at != end)
        count(LOST_CONTENT_BYTES, end - at);
    *position = bounds[2];
    FORGET(*head);
    merge_paths();
}

/* Takes bytes that left on a TLS socket off what the process has written through probed code, and says whether any of
 * that was waiting. Records are longer than their plaintext, so nothing is left over to hide a second TLS stack. */
INLINE bool was_written_in_sight(struct chunk *head, u32 size) {
    u32 pid = head->pid;
    struct writer *writer = tls_writers.lookup(&pid);
    if (!writer || writer->last + LONGEST_UNSENT < head->time)
        return false;
    u64 written = writer->written, sent = writer->sent;
    writer->sent = sent + size < written ? sent + size : written;
    /* Among concurrent writes, the overhead of one connection's records may have been taken off another's bytes. */
    return sent < written || writer->connection || writer->last + SECOND / 100 > head->time;
}

/* Reports a connection, once, on which a request left that no probe saw written. */
INLINE void check_seen(struct socket_state *state, struct chunk *head, union peek *peek, u32 size) {
    bool is_data = (peek->bytes[0] == TLS_DATA || peek->bytes[0] == TLS_CIPHER_CHANGE) && peek->bytes[1] == 3;
    bool continues = head->time - state->last_sent < SECOND;
    if (!(is_data || continues) || state->was_opaque)
        return;
    bool was_seen = was_written_in_sight(head, size);
    if (size < SMALLEST_REQUEST)
        return;
    state->last_sent = head->time;
    if (continues || was_seen)
        return;
    state->was_opaque = 1;
    emit_notice(head, KIND_OPAQUE);
}

/* Pairs a socket with the TLS write of the thread that sends on it. A packet that TCP has held back leaves from some other
 * thread, which seldom has a write waiting. The end of a handshake counts only if a request rides with it. */
INLINE void pair_with_write(u32 pid, struct socket_key *key, union peek *peek, u32 size) {
    bool is_data = peek->bytes[0] == TLS_DATA || (peek->bytes[0] == TLS_CIPHER_CHANGE && size >= SMALLEST_REQUEST);
    if (!is_data || peek->bytes[1] != 3)
        return;
    u64 task = bpf_get_current_task(); /* a cgroup hook may not call bpf_get_current_pid_tgid before Linux 6.10 */
    u64 thread = (u64)FIELD(u32, task, task_struct, tgid) << 32 | FIELD(u32, task, task_struct, pid);
    struct last_write *write = last_writes.lookup(&thread);
    if (!write || write->local_port || write->key.pid != pid)
        return;
    write->local_port = key->local_port;
    write->remote_port = key->remote_port;
    report_socket(write);
}

/* The ends of the packet's socket. Each field is read by itself: the verifier refuses a computed place in the context. */
INLINE void read_ends(struct socket_key *key, volatile struct __sk_buff *packet) {
    u32 local4 = packet->local_ip4, local6 = packet->local_ip6[3];
    u32 remote4 = packet->remote_ip4, remote6 = packet->remote_ip6[3];
    bool six = packet->family == AF_INET6;
    *(u32 *)key->local = six ? local6 : local4;
    *(u32 *)key->remote = six ? remote6 : remote4;
    key->local_port = packet->local_port;
    key->remote_port = __builtin_bswap32(packet->remote_port);
}

/* A server's socket: the start of a POST is reported, which tells a gateway from an agent. */
INLINE void report_inbound(struct __sk_buff *packet) {
    struct segment segment = {};
    union peek peek = {};
    if (!parse_segment(packet, &segment) || segment.size < PEEK_BYTES)
        return;
    if (bpf_skb_load_bytes(packet, segment.start, &peek, PEEK_BYTES) || !is_post(&peek))
        return;
    struct chunk head = {.kind = KIND_INBOUND, .time = bpf_ktime_get_boot_ns(), .handle = packet->local_port};
    if (may_report_inbound(head.handle, head.time)) {
        emit_opening(&head, packet, segment.start, segment.size < INBOUND_BYTES ? segment.size : INBOUND_BYTES);
        wake_for_news();
    }
}

INLINE void read_packet(struct __sk_buff *packet, const bool is_sent) {
    struct socket_key key __attribute__((aligned(4))) = {};
    struct socket_state *state = 0;
    u32 port = packet->local_port;
    u64 *use = client_ports.lookup(&port);
    if (!use)
        return;
    if (*use) {
        if (!is_sent && *use == far_end(packet))
            return;
        read_ends(&key, packet);
        state = sockets.lookup(&key);
    }
    if (!state) {
        if (!is_sent)
            report_inbound(packet);
        return;
    }
    struct segment segment = {};
    if ((state->is_tls && !is_sent) || !parse_segment(packet, &segment) || !(segment.size || segment.flags & TCP_FIN))
        return;
    union peek peek = {};
    if (segment.size >= PEEK_BYTES)
        bpf_skb_load_bytes(packet, segment.start, &peek, PEEK_BYTES);
    struct chunk head = {.kind = is_sent ? KIND_SENT : KIND_RECEIVED, .time = bpf_ktime_get_boot_ns(), .on_wire = 1,
                         .sent = is_sent ? segment.sequence : segment.acknowledged,
                         .received = is_sent ? segment.acknowledged : segment.sequence};
    head.pid = state->pid;
    head.handle = handle_of(&key);

    if (is_sent && !is_captured((struct stream *)state)) {
        if (!state->is_tls && peek.bytes[0] == TLS_HANDSHAKE && peek.bytes[1] == 3 && peek.bytes[5] == 1) {
            state->is_tls = 1;
            *use = far_end(packet);
            head.kind = KIND_HELLO;
            emit_opening(&head, packet, segment.start, segment.size);
            wake_for_news();
            return;
        }
        pair_with_write(head.pid, &key, &peek, segment.size);
        check_seen(state, &head, &peek, segment.size);
    }
    if (state->is_tls || !admit((struct stream *)state, &head, &peek, is_sent ? opening(&peek) : MODE_IDLE))
        return;
    u64 backlog = ring_backlog();
    if (segment.size && is_within_share(&head, segment.size, backlog)) {
        emit_payload(&head, is_sent ? &head.sent : &head.received, packet, segment.start, segment.size);
        u32 tail = 0;
        if (segment.size >= PEEK_BYTES)
            bpf_skb_load_bytes(packet, segment.start + segment.size - sizeof(tail), &tail, sizeof(tail));
        u64 wakeups = wakeups_for(&head, &peek, tail, segment.size, backlog);
        if (!is_sent && wakeups & FOR_TURN)
            note_reply(head.pid);
        wake_reader(wakeups);
    }
    if (!is_sent && segment.flags & TCP_FIN) {
        head.received += segment.size;
        emit_notice(&head, KIND_CLOSED);
        state->mode = MODE_IGNORE;
    }
}

int socket_egress(struct __sk_buff *packet) {
    read_packet(packet, true);
    return LET_THROUGH;
}

int socket_ingress(struct __sk_buff *packet) {
    read_packet(packet, false);
    return LET_THROUGH;
}
