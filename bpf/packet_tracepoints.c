/* Packets from the two tracepoints that lie where a packet socket would meet them, at a third of its cost. Only since
 * Linux 6.12 can a tracepoint's program read a packet's pages. */

#define VLAN_TAG_BYTES 4
#define IS_VLAN(protocol) ((protocol) == 0x0081 || (protocol) == 0xa888) /* in network order */

/* The verifier knows the types of these programs' arguments, so fields need no helper. */
#define MEMBER(type, base, offset) (*(type *)((base) + (offset)))

/* The inodes of the network namespaces in which processes in scope live. */
BPF_HASH(networks, u32, u32, 16384);
/* The collector's own, which needs no hashing. */
BPF_ARRAY(home_network, u32, 1);

typedef struct {
    u64 dynptr[2];
    u32 start; /* of the IP header */
    u32 end;
} packet_t;

static long (*const dynptr_from_skb)(u64 skb, u64 flags, void *dynptr) = (void *)KERNEL_FUNCTION(bpf_dynptr_from_skb);
static long (*const dynptr_read)(void *to, u32 size, void *dynptr, u32 offset, u64 flags) = (void *)201;

INLINE void read_packet(packet_t *packet);

INLINE long load_bytes(packet_t *packet, u32 offset, void *to, u32 size) {
    return dynptr_read(to, size, packet->dynptr, packet->start + offset, 0);
}

INLINE u32 length_of(packet_t *packet) {
    return packet->end - packet->start;
}

INLINE bool is_in_scope(u64 device) {
    u64 network = MEMBER(u64, device, OFFSET(net_device, nd_net));
    u32 inode = MEMBER(u32, network, OFFSET(net, ns) + OFFSET(ns_common, inum));
    u32 first = 0, *home = home_network.lookup(&first);
    return (home && *home == inode) || networks.lookup(&inode);
}

INLINE void read_skb(u64 skb, u32 start) {
    packet_t packet;
    packet.start = start;
    packet.end = MEMBER(u32, skb, OFFSET(sk_buff, len));
    if (!dynptr_from_skb(skb, 0, packet.dynptr))
        read_packet(&packet);
}

int typed_net_dev_start_xmit(u64 *args) {
    u64 skb = args[0];
    if (is_in_scope(args[1]))
        read_skb(skb, MEMBER(u16, skb, OFFSET(sk_buff, network_header)) - MEMBER(u16, skb, OFFSET(sk_buff, mac_header)));
    return 0;
}

/* The link's header is off by now, but not a VLAN tag that the device left in. */
int typed_netif_receive_skb(u64 *args) {
    u64 skb = args[0], device = MEMBER(u64, skb, OFFSET(sk_buff, dev));
    if (is_in_scope(device) && MEMBER(u32, device, OFFSET(net_device, ifindex)) != LOOPBACK) {
        u16 protocol = MEMBER(u16, skb, OFFSET(sk_buff, protocol));
        read_skb(skb, IS_VLAN(protocol) ? VLAN_TAG_BYTES : 0);
    }
    return 0;
}
