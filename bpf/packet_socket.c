/* Packets from a packet socket in each network namespace. Any kernel can do that, but it clones each one that leaves. */

#define PACKET_OUTGOING 4

typedef struct __sk_buff packet_t;

INLINE void read_packet(packet_t *packet);

INLINE long load_bytes(packet_t *packet, u32 offset, void *to, u32 size) {
    return bpf_skb_load_bytes(packet, offset, to, size);
}

INLINE u32 length_of(packet_t *packet) {
    return packet->len;
}

/* Always returns 0: nothing is queued on the packet socket itself. */
int filter_packet(struct __sk_buff *packet) {
    if (packet->ifindex != LOOPBACK || packet->pkt_type == PACKET_OUTGOING)
        read_packet(packet);
    return 0;
}
