/* cxpmd: a poll-mode driver for NVIDIA ConnectX NICs, for Ethernet and RDMA.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Generated from pmd/c by cbindgen; do not edit it. The manual is docs/c-api.md.
 *
 * Errors. A function that fails returns a negative errno value, or NULL if it returns a pointer.
 * Either way it sets errno, and cxpmd_last_error() has the message. Unless its comment says what it
 * returns, success is 0. NULL for a pointer that is needed is EINVAL.
 *
 * Structures can grow, so each is passed with its `size`, which is its sizeof. Start settings from
 * their _init function, or pass NULL and 0 for the defaults. Fields that a program's structure
 * lacks get their defaults. Those that the library lacks are zeroed in results, and must be zero
 * in arguments, or the call fails with E2BIG.
 *
 * Handles may be destroyed in any order. A function that destroys or closes one accepts NULL, and
 * frees the handle even if it fails.
 *
 * Threads. One thread at a time may use a handle, unless its comment says that threads may share
 * it. Bursts, packets, posting and polling make no syscall, take no lock and allocate nothing,
 * once a thread has had its first packet.
 *
 * Timeouts are in milliseconds, and a negative one never ends.
 */
#ifndef CXPMD_H
#define CXPMD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct cxpmd_ah;

/* == Errors ==================================================================================== */

/* Why this thread's last failing call failed, and what to do. It is empty before the first, and
 * is overwritten by the next. */
const char *cxpmd_last_error(void);

/* == The log =================================================================================== */

/* Levels of the log. They have syslog's numbers. */
#define CXPMD_LOG_OFF 0
#define CXPMD_LOG_ERROR 3
#define CXPMD_LOG_WARNING 4
#define CXPMD_LOG_INFO 6
#define CXPMD_LOG_DEBUG 7

/* Takes one message, with no newline. It is called on any thread, the driver's own included, but
 * on one at a time. It must not call cxpmd, throw or longjmp. */
typedef void (*cxpmd_log_fn)(void *context, int level, const char *message);

/* Sends the messages of `level` and those that are more severe to `function`, or to standard
 * error if that is NULL. At first, warnings and errors go to standard error. Once this returns,
 * the former function is no longer running. */
int cxpmd_set_log(int level, cxpmd_log_fn function, void *context);

/* == Devices =================================================================================== */

/* How long a link may take to come up. */
#define CXPMD_LINK_TRAINING_MS 9000

/* A started card or model. Threads may share it. */
struct cxpmd_device;

/* A function that cxpmd_discover() found. */
struct cxpmd_found {
    /* Its PCI address, for cxpmd_open(). */
    char name[32];
    uint64_t reserved;
};

/* What a device is, and what its firmware allows. */
struct cxpmd_device_info {
    /* What messages call it, such as its PCI address. */
    char name[32];
    /* The ticks of its clock in a second, or 0 if the firmware does not say. */
    uint64_t clock_hz;
    uint8_t mac[6];
    uint16_t pci_device_id;
    /* Major, minor and subminor. */
    uint16_t firmware[3];
    uint16_t is_virtual_function;
    /* -1 if the host has only one. */
    int32_t numa_node;
    uint32_t max_rx_queues;
    uint32_t max_tx_queues;
    uint32_t max_descriptors;
    /* 0 without TSO. */
    uint32_t max_tso_len;
    uint32_t reserved;
    /* 0 without LRO. */
    uint32_t max_lro_len;
    /* The UDP ports that VXLAN can be given beside 4789. */
    uint16_t max_vxlan_ports;
    /* Bit CXPMD_TUNNEL_* is set for each kind that the card looks into. */
    uint16_t tunnels;
};

/* The library's version, such as "0.1.0". */
const char *cxpmd_version(void);

/* Lists the ConnectX functions on vfio-pci that this process was given: those that Kubernetes
 * names in PCIDEVICE_*, or else those that it may open. Fills up to `count`, and returns how many
 * there are. If there is none it fails, and the message says why. */
int cxpmd_discover(struct cxpmd_found *found, size_t count, size_t size);

/* Opens and starts what a device string names: a card, as in "0000:3b:00.0,ip=10.0.0.1/24", or
 * the model, as in "emu,gen=64". Its threads inherit the caller's CPU affinity and signal mask,
 * so open devices before pinning. */
struct cxpmd_device *cxpmd_open(const char *name);

/* Stops the device, and reports what went wrong in its teardown. With -EBUSY, a port or an RDMA
 * object is still open, and the device stops when the last of those is closed. */
int cxpmd_close(struct cxpmd_device *device);

int cxpmd_query_device(const struct cxpmd_device *device,
                       struct cxpmd_device_info *info,
                       size_t size);

/* Returns 1 if the link is up, and 0 if it is down. Unless `speed_mbps` is NULL, it gets the
 * speed, or 0 if there is none or the firmware does not say. */
int cxpmd_link_is_up(const struct cxpmd_device *device, uint32_t *speed_mbps);

/* Waits until the link is up, or fails with -ETIMEDOUT. What is sent earlier is lost. */
int cxpmd_link_wait(const struct cxpmd_device *device, int timeout_ms);

/* Fails with -ENODEV if the card has failed. It asks nothing of the card. */
int cxpmd_check_health(const struct cxpmd_device *device);

/* Returns 1 once the kernel wants the card back, as when it is being unbound or removed. The
 * program should then close it. This is one load, so a polling loop may ask. */
int cxpmd_is_release_requested(const struct cxpmd_device *device);

/* Returns 1 once a model's input has ended, and every frame is in a receive queue or past it. On
 * a card it is always 0. */
int cxpmd_is_drained(const struct cxpmd_device *device);

/* Reads the clock of packets' timestamps. That crosses PCIe, so it is too slow for each packet. */
int cxpmd_read_clock(const struct cxpmd_device *device, uint64_t *ticks);

/* == Pools and packets ========================================================================= */

/* Packet buffers, like an rte_mempool of mbufs. Threads may share it, and any device can use it. */
struct cxpmd_pool;

struct cxpmd_pool_config {
    /* More than all the rings that it fills. The default is 8,192. */
    uint32_t buffers;
    /* The bytes of a buffer after its headroom. The default is 2,048. */
    uint32_t buffer_len;
    /* The default is 128. */
    uint32_t headroom;
    /* The buffers in each thread's cache. The default is 256. */
    uint32_t cache;
    /* Must be 0. */
    uint64_t reserved;
};

/* Fills in the defaults. */
int cxpmd_pool_config_init(struct cxpmd_pool_config *config, size_t size);

/* Makes a pool on the device's NUMA node and kind of pages. */
struct cxpmd_pool *cxpmd_pool_create(const struct cxpmd_device *device,
                                     const struct cxpmd_pool_config *config,
                                     size_t size);

/* Its memory stays until the last of its packets is freed. */
int cxpmd_pool_destroy(struct cxpmd_pool *pool);

/* Returns how many buffers are free. It is approximate while other threads use the pool. */
int cxpmd_pool_available(const struct cxpmd_pool *pool);

/* A frame in one buffer, or in a chain of them. It does the job of a pointer to an mbuf, but is a
 * value, and the buffer has no header. Move it by assignment, to any thread, and use only the new
 * copy from then on. Send it or free it once. Its size never changes, and its fields are for the
 * inline functions below: never write them. One that is all zeros holds no packet. */
struct cxpmd_packet {
    uint64_t private_address;
    uint16_t private_len;
    uint16_t private_flags;
    uint32_t private_hash;
};

/* For the inline functions. */
#define CXPMD_PRIVATE_ADDRESS_MASK UINT64_C(0xffffffffffff)
#define CXPMD_PRIVATE_CHAINED 17

/* Allocates up to `count` packets of `len` bytes, which are not zeroed, and returns how many.
 * That is fewer if the pool runs out. */
int cxpmd_packet_alloc(const struct cxpmd_pool *pool,
                       struct cxpmd_packet *packets,
                       size_t count,
                       size_t len);

/* Makes a packet of a copy of `len` bytes. It is a chain if one buffer is too small. */
int cxpmd_packet_from(const struct cxpmd_pool *pool,
                      struct cxpmd_packet *packet,
                      const void *bytes,
                      size_t len);

/* Makes a copy of `packet`, with its metadata and its offload requests. */
int cxpmd_packet_copy(const struct cxpmd_pool *pool,
                      struct cxpmd_packet *copy,
                      const struct cxpmd_packet *packet);

/* Frees packets of any pools, with all their segments, and zeroes them. It skips those that are
 * zero. */
int cxpmd_packet_free(struct cxpmd_packet *packets, size_t count);

/* Returns the length of the frame, over all segments. cxpmd_packet_len() calls it only for a
 * chain. */
int cxpmd_packet_chain_len(const struct cxpmd_packet *packet);

/* The next segment, or NULL after the last. It stays a part of the packet. */
const struct cxpmd_packet *cxpmd_packet_next(const struct cxpmd_packet *packet);

/* Moves the segments of `tail` to the end of `packet`, with no copy, and zeroes `tail`. */
int cxpmd_packet_chain(struct cxpmd_packet *packet, struct cxpmd_packet *tail);

/* Returns how many bytes cxpmd_packet_prepend() can add. */
int cxpmd_packet_headroom(const struct cxpmd_packet *packet);

/* Returns how many bytes cxpmd_packet_append() can add. */
int cxpmd_packet_tailroom(const struct cxpmd_packet *packet);

/* Grows the frame at the front, and returns the new bytes, which are not zeroed. Fails with
 * ENOSPC. */
uint8_t *cxpmd_packet_prepend(struct cxpmd_packet *packet, size_t len);

/* The same at the end of its last segment. */
uint8_t *cxpmd_packet_append(struct cxpmd_packet *packet, size_t len);

/* Removes `len` bytes from the front, and frees the segments that they cover. Fails with -ENOSPC
 * if the frame is shorter. */
int cxpmd_packet_trim_front(struct cxpmd_packet *packet, size_t len);

/* Keeps at most the first `len` bytes, and frees the segments past them. */
int cxpmd_packet_truncate(struct cxpmd_packet *packet, size_t len);

/* Brings the frame's first `len` bytes into its first segment, and returns them. Fails with
 * ENOSPC. */
uint8_t *cxpmd_packet_pull_up(struct cxpmd_packet *packet, size_t len);

/* Returns the `len` bytes at `offset` in the frame. They are copied to `scratch`, which has room
 * for them, only if they lie in several segments; it may change whenever they are not all in the
 * first. Fails with ENOSPC if the frame ends before them. */
const uint8_t *cxpmd_packet_read(const struct cxpmd_packet *packet,
                                 size_t offset,
                                 size_t len,
                                 void *scratch);

/* The inline functions check nothing, so `packet` must hold a packet. */

/* The bytes of the first segment, which is the whole frame unless the packet is a chain. */
static inline uint8_t *cxpmd_packet_data(const struct cxpmd_packet *packet)
{
    return (uint8_t *)(uintptr_t)(packet->private_address & CXPMD_PRIVATE_ADDRESS_MASK);
}

/* The length of the first segment. */
static inline size_t cxpmd_packet_data_len(const struct cxpmd_packet *packet)
{
    return packet->private_len;
}

/* The length of the frame, over all segments. */
static inline size_t cxpmd_packet_len(const struct cxpmd_packet *packet)
{
    if (packet->private_flags & CXPMD_PRIVATE_CHAINED)
        return (size_t)cxpmd_packet_chain_len(packet);
    return packet->private_len;
}

/* The RSS hash, or 0 where the card computed none. */
static inline uint32_t cxpmd_packet_rss_hash(const struct cxpmd_packet *packet)
{
    return packet->private_hash;
}

/* == Offloads ================================================================================== */

/* The outer headers of a received frame. A fragment is neither TCP nor UDP. */
#define CXPMD_PTYPE_IPV4 (1 << 0)
#define CXPMD_PTYPE_IPV6 (1 << 1)
#define CXPMD_PTYPE_TCP (1 << 2)
#define CXPMD_PTYPE_UDP (1 << 3)
#define CXPMD_PTYPE_FRAGMENT (1 << 4)
#define CXPMD_PTYPE_VLAN (1 << 5)

/* Returns the CXPMD_PTYPE_* flags of what the card found. */
int cxpmd_packet_type(const struct cxpmd_packet *packet);

/* The status of a received checksum. It is unknown if there is no such header, or in a fragment. */
#define CXPMD_CHECKSUM_UNKNOWN 0
#define CXPMD_CHECKSUM_GOOD 1
#define CXPMD_CHECKSUM_BAD 2

/* Returns the CXPMD_CHECKSUM_* of the IPv4 header. If the card did not confirm it, this verifies
 * it in software, so call it before changing the packet. */
int cxpmd_packet_ip_checksum(const struct cxpmd_packet *packet);

/* The same for TCP or UDP. */
int cxpmd_packet_l4_checksum(const struct cxpmd_packet *packet);

/* Returns 1 and the TCI if the card stripped a VLAN tag, and otherwise 0. */
int cxpmd_packet_vlan(const struct cxpmd_packet *packet, uint16_t *tci);

/* Returns 1 and the mark if a flow rule set one, and otherwise 0. */
int cxpmd_packet_mark(const struct cxpmd_packet *packet, uint32_t *mark);

/* Returns 1 if a flow rule flagged or marked it, and otherwise 0. */
int cxpmd_packet_is_flagged(const struct cxpmd_packet *packet);

/* Returns how many TCP segments LRO merged into it, or 0 if it merged none. */
int cxpmd_packet_lro_segments(const struct cxpmd_packet *packet);

/* Returns 1 and the time of arrival if the port has CXPMD_PORT_TIMESTAMPS, and otherwise 0. The
 * time is in the ticks of cxpmd_read_clock(). */
int cxpmd_packet_timestamp(const struct cxpmd_packet *packet, uint64_t *ticks);

/* The checksums that the card can fill in: the IPv4 header's, and TCP's or UDP's. */
#define CXPMD_TX_IP_CHECKSUM (1 << 0)
#define CXPMD_TX_L4_CHECKSUM (1 << 1)

/* Has these checksums of the outer headers filled in as the packet is sent. Call it after
 * writing the headers, which need no pseudo-header sum. The send queue drops a packet whose
 * request cannot be met, such as ICMP or a fragment, and counts it in `tx_bad_offload`. */
int cxpmd_packet_request_checksums(struct cxpmd_packet *packet, uint32_t flags);

/* Has an 802.1Q tag inserted as the packet is sent. */
int cxpmd_packet_request_vlan(struct cxpmd_packet *packet, uint16_t tci);

/* Has the card cut TCP into segments of `mss` bytes, and fill in their checksums. `header_len`
 * covers exactly the Ethernet, IP and TCP headers. */
int cxpmd_packet_request_tso(struct cxpmd_packet *packet, uint16_t header_len, uint16_t mss);

/* The kinds of tunnel. */
#define CXPMD_TUNNEL_VXLAN 1
#define CXPMD_TUNNEL_GENEVE 2
#define CXPMD_TUNNEL_GRE 3
#define CXPMD_TUNNEL_IP_IN_IP 4

/* Returns the CXPMD_TUNNEL_* that the card found, or 0. It looks only with CXPMD_PORT_PARSE_TUNNELS,
 * with CXPMD_RSS_INNER, or for a rule that matches a tunnel. Unless NULL, `id` then gets the VNI or
 * GRE's key, or 0, and `len` the bytes before what it carries. Call it before changing the headers. */
int cxpmd_packet_tunnel(const struct cxpmd_packet *packet,
                        uint32_t *id,
                        size_t *len);

/* cxpmd_packet_type() for the headers inside that tunnel, without CXPMD_PTYPE_VLAN. */
int cxpmd_packet_inner_type(const struct cxpmd_packet *packet);

/* cxpmd_packet_ip_checksum() for the packet inside that tunnel. */
int cxpmd_packet_inner_ip_checksum(const struct cxpmd_packet *packet);

/* The same for TCP or UDP. */
int cxpmd_packet_inner_l4_checksum(const struct cxpmd_packet *packet);

/* cxpmd_packet_request_checksums() for the headers inside a `tunnel`, which is a CXPMD_TUNNEL_*.
 * The send queue keeps right an outer UDP checksum that is not 0, and GRE's. */
int cxpmd_packet_request_inner_checksums(struct cxpmd_packet *packet,
                                         uint32_t tunnel,
                                         uint32_t flags);

/* cxpmd_packet_request_tso() for TCP inside a `tunnel`. `header_len` counts from the start of the
 * frame. The segments have no outer UDP checksum. */
int cxpmd_packet_request_inner_tso(struct cxpmd_packet *packet,
                                   uint32_t tunnel,
                                   uint16_t header_len,
                                   uint16_t mss);

/* == Receiving and sending ===================================================================== */

/* A receive queue. It belongs to its port. */
struct cxpmd_rx_queue;

/* A send queue. It belongs to its port. */
struct cxpmd_tx_queue;

/* Stores up to `count` packets that have arrived, and returns how many. It never waits. With
 * -EPIPE the card has stopped the queue: stop and start the port. */
int cxpmd_rx_burst(struct cxpmd_rx_queue *rx, struct cxpmd_packet *packets, size_t count);

/* Takes as many of the first packets as the ring has room for, and returns how many. The others
 * stay the caller's, in their places. A packet that cannot be sent, as one above the MTU, is
 * taken, freed and counted. No element may be zero. With -EPIPE the card has stopped the queue,
 * and none is taken. The elements that it takes are left undefined, and not zeroed: neither read
 * nor free them. */
int cxpmd_tx_burst(struct cxpmd_tx_queue *tx, struct cxpmd_packet *packets, size_t count);

/* Returns how many frames wait in the ring. It reads their CQEs, and consumes nothing. */
int cxpmd_rx_backlog(const struct cxpmd_rx_queue *rx);

/* Returns how many packets the card has not reported as sent. It reports on up to 64 at once. */
int cxpmd_tx_backlog(const struct cxpmd_tx_queue *tx);

/* Frees the packets that have left, and returns how many the queue still has. Sending frees
 * packets as it goes, but holds up to 63 back until more follow, so call this when none will. */
int cxpmd_tx_reclaim(struct cxpmd_tx_queue *tx);

/* Waits until every packet has left and is freed. */
int cxpmd_tx_flush(struct cxpmd_tx_queue *tx, int timeout_ms);

/* Lets the queue send the packets of a pool other than its port's, which it would otherwise
 * copy. It waits for the firmware. */
int cxpmd_tx_add_pool(struct cxpmd_tx_queue *tx, const struct cxpmd_pool *pool);

/* The same for whatever a queue of another port receives into. No thread may be polling `rx`. */
int cxpmd_tx_add_source(struct cxpmd_tx_queue *tx, const struct cxpmd_rx_queue *rx);

/* == Ports ===================================================================================== */

/* A device's Ethernet port. Threads may share it. No call on it stalls a thread that polls its
 * queues, and a change that fails leaves it as it was. */
struct cxpmd_port;

/* Live: receive any address, on any VLAN. */
#define CXPMD_PORT_PROMISCUOUS (1 << 0)

/* Live: receive all multicast. */
#define CXPMD_PORT_ALL_MULTICAST (1 << 1)

/* Live: of tagged frames, receive only VLAN 0 and those of cxpmd_port_allow_vlan(). */
#define CXPMD_PORT_VLAN_FILTER (1 << 2)

/* Live: move the outer 802.1Q tag to cxpmd_packet_vlan(). */
#define CXPMD_PORT_STRIP_VLAN (1 << 3)

/* A frame that is longer than one buffer arrives as a chain. */
#define CXPMD_PORT_SCATTER (1 << 4)

/* Packets have a cxpmd_packet_timestamp(). */
#define CXPMD_PORT_TIMESTAMPS (1 << 5)

/* Frames that are sent to the port's own unicast addresses come back inside the card. */
#define CXPMD_PORT_LOOPBACK (1 << 6)

/* Live: the card looks into tunnels, for cxpmd_packet_tunnel() and the inner checksums. */
#define CXPMD_PORT_PARSE_TUNNELS (1 << 7)

/* Live: receive only what flow rules send to a queue. */
#define CXPMD_PORT_ISOLATED (1 << 8)

/* The formats of the queues are options of the device string, as in DPDK's devargs. */
struct cxpmd_port_config {
    /* CXPMD_PORT_*. The default is none. */
    uint32_t flags;
    /* The default is 1 of each. RSS spreads flows over the receive queues. */
    uint32_t rx_queues;
    uint32_t tx_queues;
    /* Rounded up to a power of two of at least 64. The default is 1,024. */
    uint32_t rx_descriptors;
    uint32_t tx_descriptors;
    /* Without the Ethernet header and one VLAN tag. The default is 1,500. */
    uint32_t mtu;
    /* Must be 0. */
    uint64_t reserved;
    /* The longest frame into which the card merges TCP segments, or 0 for no LRO, which is the
     * default. More than a buffer holds needs CXPMD_PORT_SCATTER. */
    uint64_t max_lro_len;
};

/* Fills in the defaults. */
int cxpmd_port_config_init(struct cxpmd_port_config *config, size_t size);

/* Opens and starts the device's one port, which receives into `pool` from then on. */
struct cxpmd_port *cxpmd_port_open(const struct cxpmd_device *device,
                                   const struct cxpmd_pool *pool,
                                   const struct cxpmd_port_config *config,
                                   size_t size);

/* Closes the port and frees its queues, which no thread may be using. */
int cxpmd_port_close(struct cxpmd_port *port);

/* One of its receive queues. The pointer is valid until the port is closed or started again. */
struct cxpmd_rx_queue *cxpmd_port_rx_queue(const struct cxpmd_port *port, uint32_t index);

/* The same for a send queue. */
struct cxpmd_tx_queue *cxpmd_port_tx_queue(const struct cxpmd_port *port, uint32_t index);

/* Stops frames from arriving. The queues still give what they hold. Settings, rules and counters
 * stay. */
int cxpmd_port_stop(const struct cxpmd_port *port);

/* Starts a stopped port with new queues, which receive into `pool`. The old queues, which no
 * thread may be using, are freed even if that fails. */
int cxpmd_port_start(const struct cxpmd_port *port, const struct cxpmd_pool *pool);

/* Gives its settings now, with the ring sizes as they were rounded. */
int cxpmd_port_get_config(const struct cxpmd_port *port,
                          struct cxpmd_port_config *config,
                          size_t size);

/* Changes its settings; start from cxpmd_port_get_config(). The live flags change while it runs,
 * and lose no frame. The rest needs it stopped. */
int cxpmd_port_configure(const struct cxpmd_port *port,
                         const struct cxpmd_port_config *config,
                         size_t size);

/* Changes the device's own address to the six bytes at `mac`, unless RDMA is using it. */
int cxpmd_port_set_mac(const struct cxpmd_port *port, const uint8_t *mac);

/* Starts or stops receiving at a unicast or multicast address, beside its own and broadcast. */
int cxpmd_port_allow_mac(const struct cxpmd_port *port, const uint8_t *mac, bool allow);

/* Lets a VLAN id through CXPMD_PORT_VLAN_FILTER, or stops doing so. */
int cxpmd_port_allow_vlan(const struct cxpmd_port *port, uint16_t id, bool allow);

/* Has the card parse VXLAN on a UDP port beside 4789, or stop doing so. A VF cannot. */
int cxpmd_port_allow_vxlan_port(const struct cxpmd_port *port, uint16_t udp_port, bool allow);

/* What RSS hashes: the addresses of any IP packet, or also the ports of TCP or UDP. */
#define CXPMD_RSS_IPV4 (1 << 0)
#define CXPMD_RSS_IPV4_TCP (1 << 1)
#define CXPMD_RSS_IPV4_UDP (1 << 2)
#define CXPMD_RSS_IPV6 (1 << 3)
#define CXPMD_RSS_IPV6_TCP (1 << 4)
#define CXPMD_RSS_IPV6_UDP (1 << 5)

/* Only one of the two addresses or ports. */
#define CXPMD_RSS_L3_SRC_ONLY (1 << 6)
#define CXPMD_RSS_L3_DST_ONLY (1 << 7)
#define CXPMD_RSS_L4_SRC_ONLY (1 << 8)
#define CXPMD_RSS_L4_DST_ONLY (1 << 9)

/* Both directions of a connection get one hash. */
#define CXPMD_RSS_SYMMETRIC (1 << 10)

/* IP inside a tunnel is hashed in place of the outer headers. */
#define CXPMD_RSS_INNER (1 << 11)

struct cxpmd_rss_config {
    /* CXPMD_RSS_*. The default is the first six. A frame that is not hashed goes to the table's
     * first queue. */
    uint32_t flags;
    /* The indirection table, which is repeated to fill the card's. The default of no entries
     * stands for all queues in turn. */
    uint32_t table_len;
    const uint16_t *table;
    /* The Toeplitz key. The default is Microsoft's. */
    uint8_t key[40];
};

/* Fills in the defaults. */
int cxpmd_rss_config_init(struct cxpmd_rss_config *config, size_t size);

/* Changes how the port spreads frames, also while it runs. With no flags, all go to one queue. */
int cxpmd_port_set_rss(const struct cxpmd_port *port,
                       const struct cxpmd_rss_config *config,
                       size_t size);

/* == Flow rules ================================================================================ */

/* The description of a rule: the fields that it matches, and its actions. It belongs to no port,
 * and can be changed and used for any number of flows. A field or an action replaces an earlier
 * one of its kind. */
struct cxpmd_rule;

/* Starts a rule of group 0 that matches every received frame. Rules come before the port's filters,
 * and are tried by the lowest `priority`, then by the deepest header, then by the most bits. */
struct cxpmd_rule *cxpmd_rule_create(uint32_t priority);

/* Moves it to a group, which frames reach only by CXPMD_ACTION_JUMP unless it is 0, and has it see
 * sent frames or received ones. */
int cxpmd_rule_set_group(struct cxpmd_rule *rule, uint32_t group, bool is_egress);

/* Flows that were made from it stay. */
int cxpmd_rule_destroy(struct cxpmd_rule *rule);

/* Fields for cxpmd_rule_match(). A field implies its header. The EtherType is the one after any
 * tags. */
#define CXPMD_FIELD_ETHER_TYPE 1
#define CXPMD_FIELD_VLAN_TCI 2
#define CXPMD_FIELD_IP_PROTOCOL 3
#define CXPMD_FIELD_TRAFFIC_CLASS 4
#define CXPMD_FIELD_HOP_LIMIT 5

/* These need CXPMD_FIELD_IP_PROTOCOL, and never match a fragment. */
#define CXPMD_FIELD_SRC_PORT 6
#define CXPMD_FIELD_DST_PORT 7
#define CXPMD_FIELD_TCP_FLAGS 8

/* These take only CXPMD_EXACT. The version is 4 or 6, and the others are 0 or 1. */
#define CXPMD_FIELD_IP_VERSION 9
#define CXPMD_FIELD_IS_TAGGED 10
#define CXPMD_FIELD_IS_FRAGMENT 11

/* Fields for cxpmd_rule_match_bytes(). A MAC address has 6 bytes, and an IP address 4 or 16. */
#define CXPMD_FIELD_SRC_MAC 12
#define CXPMD_FIELD_DST_MAC 13
#define CXPMD_FIELD_SRC_IP 14
#define CXPMD_FIELD_DST_IP 15

/* The second VLAN tag's control field, and whether there is one, which takes only CXPMD_EXACT. */
#define CXPMD_FIELD_SECOND_VLAN_TCI 16
#define CXPMD_FIELD_IS_DOUBLE_TAGGED 17

/* The type of the first tag and of the second: 0x8100 or 0x88a8, or either with a mask of 0. The
 * default is 0x8100, but either for the first of two. */
#define CXPMD_FIELD_TAG_TYPE 18
#define CXPMD_FIELD_SECOND_TAG_TYPE 19

/* These need CXPMD_FIELD_IP_PROTOCOL to be 1 or 58. */
#define CXPMD_FIELD_ICMP_TYPE 20
#define CXPMD_FIELD_ICMP_CODE 21

/* A CXPMD_TUNNEL_*, with CXPMD_EXACT. The fields after this one need it. */
#define CXPMD_FIELD_TUNNEL 22

/* The VNI, or GRE's key. */
#define CXPMD_FIELD_TUNNEL_ID 23

/* The EtherType of what GRE or GENEVE carries. */
#define CXPMD_FIELD_TUNNEL_PROTOCOL 24

/* GRE's first word, with a mask of at most 0xb000. */
#define CXPMD_FIELD_GRE_FLAGS 25

/* In words of four bytes. */
#define CXPMD_FIELD_GENEVE_OPTIONS_LEN 26

/* Added to any field before CXPMD_FIELD_TUNNEL, this names the one inside the tunnel. */
#define CXPMD_FIELD_INNER (1 << 16)

/* The mask that compares every bit of any field. */
#define CXPMD_EXACT UINT64_C(0xffffffffffffffff)

/* Has the rule match only frames whose `field` equals `value` in the bits of `mask`. Both are in
 * the host's byte order. */
int cxpmd_rule_match(struct cxpmd_rule *rule, uint32_t field, uint64_t value, uint64_t mask);

/* The same for the ports from `first` to `last`, of CXPMD_FIELD_SRC_PORT or CXPMD_FIELD_DST_PORT. */
int cxpmd_rule_match_range(struct cxpmd_rule *rule, uint32_t field, uint16_t first, uint16_t last);

/* The same for a field of `len` bytes, which are as on the wire. A `mask` of NULL compares them
 * all. */
int cxpmd_rule_match_bytes(struct cxpmd_rule *rule,
                           uint32_t field,
                           const void *value,
                           const void *mask,
                           size_t len);

/* Sends its frames to the receive queue `argument`. A rule needs a fate: this, a drop, RSS, a
 * jump, a pass or a send. The last of those counts. */
#define CXPMD_ACTION_QUEUE 1
#define CXPMD_ACTION_DROP 2

/* Sets cxpmd_packet_mark() to `argument`, which is at most 0xffffef. */
#define CXPMD_ACTION_MARK 3

/* Counts its frames, for cxpmd_flow_query(). */
#define CXPMD_ACTION_COUNT 4

/* Sends its frames to the rules of the higher group `argument`. If none of those matches, a
 * received frame is dropped, and a sent one leaves. */
#define CXPMD_ACTION_JUMP 5

/* Lets its frames go on to the later rules, as if it had not matched. */
#define CXPMD_ACTION_PASS 6

/* On egress, sends its frames to the wire, past any later rules. */
#define CXPMD_ACTION_SEND 7

/* Sets cxpmd_packet_is_flagged(). */
#define CXPMD_ACTION_FLAG 8

/* After `argument` milliseconds without a frame, the flow is listed by cxpmd_flow_aged(). */
#define CXPMD_ACTION_AGE 9

/* The rest edit frames, and keep their checksums right. Add them in the card's order: decapsulate,
 * pop, set, push, encapsulate. The rule must match each header that they change.
 *
 * This one leaves the Ethernet frame that a tunnel carries. */
#define CXPMD_ACTION_DECAP 10
#define CXPMD_ACTION_POP_VLAN 11
#define CXPMD_ACTION_SET_VLAN_ID 12
#define CXPMD_ACTION_SET_DSCP 13
#define CXPMD_ACTION_SET_HOP_LIMIT 14
#define CXPMD_ACTION_DECREMENT_HOP_LIMIT 15
#define CXPMD_ACTION_SET_SRC_PORT 16
#define CXPMD_ACTION_SET_DST_PORT 17

/* `argument` is the whole tag, such as 0x81000005: its type, and below that its control field. */
#define CXPMD_ACTION_PUSH_VLAN 18

/* Actions for cxpmd_rule_action_bytes(). The first four take an address. */
#define CXPMD_ACTION_SET_SRC_MAC 19
#define CXPMD_ACTION_SET_DST_MAC 20
#define CXPMD_ACTION_SET_SRC_IP 21
#define CXPMD_ACTION_SET_DST_IP 22

/* Leaves the IP packet that a tunnel carries, behind this Ethernet header. */
#define CXPMD_ACTION_DECAP_IP 23

/* Puts these headers before the frame, or with the second in place of its Ethernet header. The card
 * fills in their lengths and IPv4's checksum. */
#define CXPMD_ACTION_ENCAP 24
#define CXPMD_ACTION_ENCAP_IP 25

/* Adds an action. `argument` is 0 for those that take none. */
int cxpmd_rule_action(struct cxpmd_rule *rule, uint32_t action, uint64_t argument);

/* The same for an action that takes `len` bytes, which are as on the wire. */
int cxpmd_rule_action_bytes(struct cxpmd_rule *rule,
                            uint32_t action,
                            const void *bytes,
                            size_t len);

/* Spreads the rule's frames over queues, by a key and a table of its own. */
int cxpmd_rule_rss(struct cxpmd_rule *rule, const struct cxpmd_rss_config *config, size_t size);

/* == Flows: the rules that are in force ======================================================== */

/* Fails as cxpmd_flow_create() would, and changes nothing. */
int cxpmd_flow_validate(const struct cxpmd_port *port, const struct cxpmd_rule *rule);

/* Puts a rule in force, on a running or a stopped port. Unless `id` is NULL, it gets the flow's
 * number. Fails with -EEXIST if a flow of its group has the same fields and priority. */
int cxpmd_flow_create(const struct cxpmd_port *port, const struct cxpmd_rule *rule, uint32_t *id);

/* Puts all of `count` rules in force or none, with several firmware commands in flight. Unless
 * `ids` is NULL, it gets their numbers. */
int cxpmd_flow_create_batch(const struct cxpmd_port *port,
                            struct cxpmd_rule *const *rules,
                            size_t count,
                            uint32_t *ids);

/* Gives a flow the actions of `rule`, which must match as it does. Each frame gets either all the
 * old actions or all the new. */
int cxpmd_flow_update(const struct cxpmd_port *port, uint32_t id, const struct cxpmd_rule *rule);

/* Lists the flows that have had no frame for their CXPMD_ACTION_AGE. Fills up to `count` of `ids`,
 * and returns how many there are. They stay in force until they are destroyed. */
int cxpmd_flow_aged(const struct cxpmd_port *port, uint32_t *ids, size_t count);

/* Gives how long a flow with CXPMD_ACTION_AGE has had no frame. It may be up to a second more. */
int cxpmd_flow_idle_time(const struct cxpmd_port *port, uint32_t id, uint64_t *milliseconds);

/* Gives what a flow with CXPMD_ACTION_COUNT has taken. Either pointer may be NULL. */
int cxpmd_flow_query(const struct cxpmd_port *port,
                     uint32_t id,
                     uint64_t *packets,
                     uint64_t *bytes);

int cxpmd_flow_destroy(const struct cxpmd_port *port, uint32_t id);

/* Destroys `count` flows, with several firmware commands in flight. If one does not exist, all
 * stay. */
int cxpmd_flow_destroy_batch(const struct cxpmd_port *port, const uint32_t *ids, size_t count);

/* Destroys all of the port's flows. */
int cxpmd_flow_flush(const struct cxpmd_port *port);

/* == RDMA and its memory ======================================================================= */

/* A device's RoCEv2, which does the jobs of ibv_context and ibv_pd. Threads may share it. Its
 * addresses are options of the device string, such as "ip=10.0.0.1/24". */
struct cxpmd_rdma;

/* Turns RoCE on, beside Ethernet. It stays on until this handle and all that was made with it
 * are gone. */
struct cxpmd_rdma *cxpmd_rdma_open(const struct cxpmd_device *device);

int cxpmd_rdma_close(struct cxpmd_rdma *rdma);

/* What the firmware offers. Atomics are compare-and-swap and fetch-and-add of 64 bits. The other
 * operations, and all those of 32 bits, are masked atomics, which both ends must have. */
#define CXPMD_CAP_DC (1 << 0)
#define CXPMD_CAP_RC_ATOMICS (1 << 1)
#define CXPMD_CAP_DC_ATOMICS (1 << 2)
#define CXPMD_CAP_RC_MASKED_ATOMICS (1 << 3)
#define CXPMD_CAP_DC_MASKED_ATOMICS (1 << 4)

/* All memory has CXPMD_ACCESS_RELAXED_ORDERING, since the firmware refuses a key without it. */
#define CXPMD_CAP_ALWAYS_RELAXED (1 << 5)

/* Those of DC are 0 without it. */
struct cxpmd_rdma_limits {
    uint64_t max_message;
    /* CXPMD_CAP_*. */
    uint32_t flags;
    /* Queue pairs, initiators and targets together. */
    uint32_t max_qp;
    uint32_t max_srq_depth;
    uint32_t max_srq_sge;
    /* A depth is for no inline data and one SGE. Larger requests lower it. */
    uint32_t rc_max_depth;
    uint32_t rc_max_inline;
    uint32_t rc_max_sge;
    uint32_t dc_max_depth;
    uint32_t dc_max_inline;
    uint32_t dc_max_sge;
    uint32_t max_streams;
    uint32_t max_errored_streams;
};

int cxpmd_rdma_query(const struct cxpmd_rdma *rdma, struct cxpmd_rdma_limits *limits, size_t size);

/* Access flags. Receives and reads need local writes, and so do remote writes and atomics. Memory
 * without them may be mapped read-only. */
#define CXPMD_ACCESS_LOCAL_WRITE (1 << 0)
#define CXPMD_ACCESS_REMOTE_WRITE (1 << 1)
#define CXPMD_ACCESS_REMOTE_READ (1 << 2)
#define CXPMD_ACCESS_REMOTE_ATOMIC (1 << 3)

/* Writes may land in any order, so a write's last byte says nothing of the others. A completion
 * does. */
#define CXPMD_ACCESS_RELAXED_ORDERING (1 << 4)

/* Registered memory. Threads may share it. */
struct cxpmd_mr;

/* Pins and registers `len` bytes of any alignment, as ibv_reg_mr() does. Peers name them by their
 * addresses in this process. They must stay mapped until they are deregistered. */
struct cxpmd_mr *cxpmd_mr_register(const struct cxpmd_rdma *rdma,
                                   void *addr,
                                   size_t len,
                                   uint32_t access);

/* Takes the memory from the card and from peers. Requests that still name it fail. The bytes of a
 * posted receive must stay valid all the same, until it completes or its SRQ is destroyed. If this
 * fails the handle is gone, but the card may still have the bytes: keep them until the device closes. */
int cxpmd_mr_deregister(struct cxpmd_mr *mr);

/* The key that peers need, or 0 for NULL. */
uint32_t cxpmd_mr_rkey(const struct cxpmd_mr *mr);

/* Some bytes of `mr`, which takes the place of an lkey. Its size never changes. */
struct cxpmd_sge {
    const void *addr;
    size_t length;
    const struct cxpmd_mr *mr;
};

/* == Requests and completions ================================================================== */

/* Opcodes. Those with an immediate take one of the peer's receives. */
#define CXPMD_WR_SEND 1
#define CXPMD_WR_SEND_WITH_IMM 2
#define CXPMD_WR_WRITE 3
#define CXPMD_WR_WRITE_WITH_IMM 4
#define CXPMD_WR_READ 5

/* Atomics work on an aligned word in the host's byte order. They take no SGE: the word's old
 * value is the completion's `previous`. */
#define CXPMD_WR_COMPARE_AND_SWAP 6
#define CXPMD_WR_FETCH_AND_ADD 7
#define CXPMD_WR_SWAP 8
#define CXPMD_WR_FETCH_AND_AND 9
#define CXPMD_WR_FETCH_AND_OR 10
#define CXPMD_WR_FETCH_AND_XOR 11

/* The request waits for earlier reads and atomics. */
#define CXPMD_SEND_FENCE (1 << 0)

/* No completion on success, unless it is atomic or on a pool. Unlike in verbs, requests are
 * signalled by default, and all may be unsignalled. Polling still frees their room. */
#define CXPMD_SEND_UNSIGNALLED (1 << 1)

/* The bytes of a send or a write are copied as it is posted, and its SGEs need no `mr`. */
#define CXPMD_SEND_INLINE (1 << 2)

/* An atomic's word has 32 bits, and not 64. */
#define CXPMD_SEND_ATOMIC32 (1 << 3)

/* A work request, like ibv_send_wr. Zero it first. It and its `sg_list` can be reused once it is
 * posted, and the SGEs' bytes once it has completed. */
struct cxpmd_wr {
    uint64_t wr_id;
    /* CXPMD_WR_*. */
    uint32_t opcode;
    /* CXPMD_SEND_*. */
    uint32_t flags;
    const struct cxpmd_sge *sg_list;
    uint32_t num_sge;
    /* In the host's byte order. */
    uint32_t imm_data;
    uint64_t remote_addr;
    uint32_t rkey;
    /* On a pool, what cxpmd_peer_add() returned. */
    uint32_t peer;
    /* An atomic's operand, or the new value of a compare-and-swap. */
    uint64_t operand;
    /* The value that a compare-and-swap expects. */
    uint64_t compare;
    /* On a DC initiator, the target and the stream. */
    const struct cxpmd_ah *ah;
    uint32_t stream;
    /* Must be 0. */
    uint32_t reserved;
};

/* The status of a completion. Later releases may add errors. */
#define CXPMD_WC_SUCCESS 0

/* Its queue had stopped because of something else. The peer may have executed it. */
#define CXPMD_WC_FLUSHED 1

/* The peer did not answer. It may have executed the request. */
#define CXPMD_WC_RETRIES_EXCEEDED 2

/* The peer had no receive posted. */
#define CXPMD_WC_RNR_RETRIES_EXCEEDED 3

/* The peer refused the rkey, the range, the kind of access or the DC key. */
#define CXPMD_WC_REMOTE_ACCESS 4

/* The peer found it invalid, as when a message is longer than its receive. */
#define CXPMD_WC_REMOTE_INVALID_REQUEST 5
#define CXPMD_WC_REMOTE_OPERATION 6
#define CXPMD_WC_LOCAL_LENGTH 7

/* The card could not reach an SGE's bytes, as when they have been deregistered. */
#define CXPMD_WC_LOCAL_PROTECTION 8

/* A pool cancelled it before it was executed. */
#define CXPMD_WC_CANCELLED 9

/* The card wrote an invalid CQE. It may use the request's bytes until they are deregistered. */
#define CXPMD_WC_GARBLED 10
#define CXPMD_WC_OTHER 11

/* What completed. Every atomic is CXPMD_WC_ATOMIC, and a receive that a write with an immediate
 * took is CXPMD_WC_RECV_WRITE. */
#define CXPMD_WC_SEND 1
#define CXPMD_WC_WRITE 2
#define CXPMD_WC_READ 3
#define CXPMD_WC_ATOMIC 4
#define CXPMD_WC_RECV 5
#define CXPMD_WC_RECV_WRITE 6

/* A flag of a completion: `imm_data` is valid. */
#define CXPMD_WC_WITH_IMM (1 << 0)

/* A work completion, like ibv_wc. Fields that do not apply are 0. If a poll returns completions
 * that failed, cxpmd_last_error() describes the first of them. */
struct cxpmd_wc {
    uint64_t wr_id;
    /* CXPMD_WC_SUCCESS, or an error. */
    uint32_t status;
    /* 0, or the status as a negative errno value. */
    int32_t error;
    /* CXPMD_WC_SEND and so on. */
    uint32_t opcode;
    uint32_t flags;
    /* The old value of an atomic's word. */
    uint64_t previous;
    /* Of a receive: the bytes that were sent or written, and the immediate. */
    uint32_t byte_len;
    uint32_t imm_data;
    /* Of a receive: the cxpmd_rc_id() or cxpmd_dct_id() that it came through. */
    uint32_t receiver;
    /* The request's peer on a pool, and its stream on a DC initiator. */
    uint32_t peer;
    uint32_t stream;
    /* Those of an error CQE. */
    uint16_t syndrome;
    uint16_t vendor_syndrome;
};

/* == Receiving messages ======================================================================== */

/* A shared receive queue with its own CQ, for the messages of any number of RC queue pairs and DC
 * targets. Its receives stay posted when one of those fails. */
struct cxpmd_srq;

struct cxpmd_srq_config {
    /* How many receives it holds, rounded up to one less than a power of two. The default is
     * 511. */
    uint32_t depth;
    /* The default is 1. */
    uint32_t max_sge;
    /* Must be 0. */
    uint64_t reserved;
};

/* Fills in the defaults. */
int cxpmd_srq_config_init(struct cxpmd_srq_config *config, size_t size);

struct cxpmd_srq *cxpmd_srq_create(const struct cxpmd_rdma *rdma,
                                   const struct cxpmd_srq_config *config,
                                   size_t size);

/* Queue pairs and targets that still use it go on filling its receives, until they are destroyed
 * or the memory is deregistered. */
int cxpmd_srq_destroy(struct cxpmd_srq *srq);

/* Posts one receive, or fails with -EAGAIN if the queue is full. All of its bytes are the card's
 * until it completes, and those past the end of the message may change too. Even for a write with
 * an immediate it needs an SGE in an mr, which may have a length of 0. */
int cxpmd_srq_post(struct cxpmd_srq *srq,
                   uint64_t wr_id,
                   const struct cxpmd_sge *sg_list,
                   size_t num_sge);

/* Stores up to `count` completions of receives, and returns how many. It never waits. Receives
 * may complete in any order. */
int cxpmd_srq_poll(struct cxpmd_srq *srq, struct cxpmd_wc *wcs, size_t count, size_t size);

/* Fails if the queue or the card has failed. Call it when nothing has arrived for a while. */
int cxpmd_srq_check(const struct cxpmd_srq *srq);

/* == Queue pairs =============================================================================== */

/* A send queue with its own CQ: an RC queue pair, a DC initiator (DCI), or a pool of DCIs. */
struct cxpmd_qp;

/* Each transport ignores the fields that are marked as another's. */
struct cxpmd_qp_config {
    /* How many requests may be outstanding, rounded up to a power of two. The default is 128. */
    uint32_t depth;
    /* The defaults are 64 and 4. On RC, a swap, AND or OR of 64 bits needs a `max_sge` of 3 or
     * more, or a `max_inline` of 29 or more. */
    uint32_t max_inline;
    uint32_t max_sge;
    /* The ACK timeout is 4.096 us times 2 to this power, and 0 waits for ever. The default is
     * 14. */
    uint8_t timeout;
    /* From 0 to 7. The default is 7. */
    uint8_t retry_count;
    /* From 0 to 6, or 7 for no limit, which is the default. */
    uint8_t rnr_retry;
    /* RC: in verbs' encoding. The default is 12, which is 0.64 ms. */
    uint8_t min_rnr_timer;
    /* RC: its own IP address, as text. The default of NULL stands for the port's first. */
    const char *source;
    /* RC: the CXPMD_ACCESS_REMOTE_* that its peer has, in memory that allows it too. The default
     * is all. */
    uint32_t access;
    /* DC: the Ethernet priority, from 0 to 7. */
    uint32_t priority;
    /* DCI: how many streams execute concurrently, and how many must be in error to stop them
     * all. Both are powers of two, and 1 by default. */
    uint32_t streams;
    uint32_t errored_streams;
};

/* Fills in the defaults. */
int cxpmd_qp_config_init(struct cxpmd_qp_config *config, size_t size);

/* The headers of packets to a peer, like ibv_ah_attr. */
struct cxpmd_path {
    /* One of the port's IP addresses, as text. The default of NULL stands for one that reaches
     * the peer. */
    const char *source;
    /* It also picks the UDP source port. With the default of 0, that is random. */
    uint32_t flow_label;
    /* The destination MAC address. The default of zeros stands for the peer's or the gateway's. */
    uint8_t next_hop[6];
    /* Its upper six bits are the DSCP. */
    uint8_t traffic_class;
    /* The Ethernet priority, from 0 to 7. */
    uint8_t priority;
    /* The default is 64. */
    uint32_t hop_limit;
};

/* Fills in the defaults. */
int cxpmd_path_init(struct cxpmd_path *path, size_t size);

/* Makes an RC queue pair, whose messages arrive on `srq`. With NULL for that, it serves only
 * writes, reads and atomics. No other thread may be using `srq`. */
struct cxpmd_qp *cxpmd_rc_create(const struct cxpmd_rdma *rdma,
                                 const struct cxpmd_srq *srq,
                                 const struct cxpmd_qp_config *config,
                                 size_t size);

/* Room for the text of any endpoint, with its NUL. */
#define CXPMD_ENDPOINT_LEN 256

/* Writes the text that its peer needs in order to connect, and returns its length. It changes
 * with each reset. For a verbs peer, write its text yourself:
 * "rc,ip=GID,number=QPN,psn=PSN,mtu=1024". */
int cxpmd_rc_endpoint(const struct cxpmd_qp *qp, char *text, size_t size);

/* Returns its number in the `receiver` of completions. Unlike a QP number, it is not soon
 * reused. */
int cxpmd_rc_id(const struct cxpmd_qp *qp);

/* Takes it through RTR to RTS, towards the peer's endpoint. */
int cxpmd_rc_connect(struct cxpmd_qp *qp,
                     const char *endpoint,
                     const struct cxpmd_path *path,
                     size_t size);

/* Posts requests in order with one doorbell, and returns how many. If it refuses one after the
 * first, it returns a short count, and errno and cxpmd_last_error() say why. With EAGAIN, poll
 * and try again. */
int cxpmd_qp_post(struct cxpmd_qp *qp, const struct cxpmd_wr *wrs, size_t count, size_t size);

/* Stores up to `count` completions of requests, in order, and returns how many. It never waits.
 * A failed request stops an RC queue pair, a DCI or its stream, which then flushes the rest
 * until it is reset. */
int cxpmd_qp_poll(struct cxpmd_qp *qp, struct cxpmd_wc *wcs, size_t count, size_t size);

/* Fails if the whole queue or the card has failed. Call it when nothing has completed for a
 * while. */
int cxpmd_qp_check(const struct cxpmd_qp *qp);

/* Makes an RC queue pair or a DCI usable again; the former must then connect again. Requests
 * that had not finished are flushed, and polling gives their completions. A pool recovers by
 * itself. */
int cxpmd_qp_reset(struct cxpmd_qp *qp);

/* Requests may be outstanding. They give no completion. */
int cxpmd_qp_destroy(struct cxpmd_qp *qp);

/* == DC: targets, initiators and the pool ====================================================== */

/* A DC target (DCT), which any number of initiators can reach. The card serves their writes,
 * reads and atomics by itself. Threads may share it. */
struct cxpmd_dct;

/* A flag of a target: it has the `key` that is given, and not a random one. */
#define CXPMD_DCT_FIXED_KEY (1 << 0)

struct cxpmd_dct_config {
    /* The access key that initiators must present, with CXPMD_DCT_FIXED_KEY. */
    uint64_t key;
    uint32_t flags;
    /* As those of an RC queue pair. */
    uint16_t access;
    uint16_t min_rnr_timer;
};

/* Fills in the defaults. */
int cxpmd_dct_config_init(struct cxpmd_dct_config *config, size_t size);

/* Makes a target, whose messages arrive on `srq`. `path` has its address, and the headers of its
 * responses. No other thread may be using `srq`. */
struct cxpmd_dct *cxpmd_dct_create(const struct cxpmd_rdma *rdma,
                                   const struct cxpmd_srq *srq,
                                   const struct cxpmd_dct_config *config,
                                   size_t config_size,
                                   const struct cxpmd_path *path,
                                   size_t path_size);

/* Writes the text that initiators need, the key included, and returns its length. For a target of
 * mlx5dv's, write its text yourself: "dc,ip=GID,number=DCTN,key=KEY,mtu=1024". */
int cxpmd_dct_endpoint(const struct cxpmd_dct *dct, char *text, size_t size);

/* Returns its number in the `receiver` of completions. */
int cxpmd_dct_id(const struct cxpmd_dct *dct);

/* Waits up to 10 seconds for its connections to close, and destroys it. */
int cxpmd_dct_destroy(struct cxpmd_dct *dct);

/* An address handle: the way to one target, with its number and key. Threads may share it.
 * Requests and peers copy it, so it can be destroyed once they are posted or added. */
struct cxpmd_ah;

/* It may wait for ARP or neighbour discovery, if the endpoint has no MAC address. */
struct cxpmd_ah *cxpmd_ah_create(const struct cxpmd_rdma *rdma,
                                 const char *endpoint,
                                 const struct cxpmd_path *path,
                                 size_t size);

int cxpmd_ah_destroy(struct cxpmd_ah *ah);

/* Makes one DC initiator, whose requests each name an `ah`. They complete in order, so a dead
 * peer delays the others. */
struct cxpmd_qp *cxpmd_dci_create(const struct cxpmd_rdma *rdma,
                                  const struct cxpmd_qp_config *config,
                                  size_t size);

/* Makes a DCI's failed stream work again, once all its requests have been polled. */
int cxpmd_dci_reset_stream(struct cxpmd_qp *qp, uint16_t stream);

/* Makes a pool of 1 to 64 DC initiators, whose requests each name a `peer`. One peer's error
 * never flushes another's requests, and each peer's complete in order. When all initiators are
 * busy, requests wait in software and only cxpmd_qp_poll() starts them, so keep polling while
 * any is outstanding. */
struct cxpmd_qp *cxpmd_dci_pool_create(const struct cxpmd_rdma *rdma,
                                       uint32_t initiators,
                                       const struct cxpmd_qp_config *config,
                                       size_t size);

/* Adds a peer to a pool, and returns its number. Those count from 0, so they can index a table. */
int cxpmd_peer_add(struct cxpmd_qp *pool, const struct cxpmd_ah *ah);

/* Ends a peer's requests at once. Each still gives a completion, and until those have been
 * polled, new requests for the peer fail with -EAGAIN. */
int cxpmd_peer_cancel(struct cxpmd_qp *pool, uint32_t peer);

/* Cancels a peer's requests, and removes it. Once their completions have been polled, a new peer
 * may get its number. */
int cxpmd_peer_remove(struct cxpmd_qp *pool, uint32_t peer);

/* It stopped answering, so requests for it fail with -EHOSTUNREACH until it is revived. */
#define CXPMD_PEER_DOWN (1 << 0)

/* Its requests wait for it to post a receive. */
#define CXPMD_PEER_STALLED (1 << 1)

/* Returns a peer's CXPMD_PEER_* flags. */
int cxpmd_peer_state(struct cxpmd_qp *pool, uint32_t peer);

/* Accepts requests again for a peer that is down. */
int cxpmd_peer_revive(struct cxpmd_qp *pool, uint32_t peer);

/* == Sleeping ================================================================================== */

/* Ends the wait of a thread that has it among its queues. Threads may share it. */
struct cxpmd_waker;

/* Sleeps until `queue` has work, and returns 0, or -ETIMEDOUT. It takes none of the work, so
 * poll afterwards. A wait that could never end fails, as when the queue has stopped. A signal
 * does not end it; a waker does. `queue` is one of these:
 *
 *   struct cxpmd_rx_queue   has work when cxpmd_rx_burst() has a packet
 *   struct cxpmd_tx_queue   when more packets have left, which makes room
 *   struct cxpmd_qp         when cxpmd_qp_poll() has a completion, or work for which it returns 0
 *   struct cxpmd_srq        when cxpmd_srq_poll() has a completion
 *   struct cxpmd_waker      after cxpmd_wake(). A wait or cxpmd_arm() uses that up */
int cxpmd_wait(void *queue, int timeout_ms);

/* The same for several, of any kinds and devices. Returns the index of the first that has work.
 * Each costs a syscall, so for hundreds use epoll. */
int cxpmd_wait_any(void *const *queues, size_t count, int timeout_ms);

/* Returns the queue's descriptor, for poll or epoll. It is the same each time. Never read or
 * close it. */
int cxpmd_fd(void *queue);

/* Prepares for a sleep on cxpmd_fd(). After 1, the descriptor becomes readable for whatever
 * comes. After 0 there is work already: poll, and arm again. Arm again after posting, too. */
int cxpmd_arm(void *queue);

struct cxpmd_waker *cxpmd_waker_create(void);

int cxpmd_waker_destroy(struct cxpmd_waker *waker);

/* Ends the current wait, or else the next one. A signal handler may call it. */
int cxpmd_wake(const struct cxpmd_waker *waker);

/* == Counters ================================================================================== */

/* The value of a counter that the function cannot read, as a VF cannot the physical port's. */
#define CXPMD_UNAVAILABLE UINT64_C(0xffffffffffffffff)

/* What a port has counted since it was opened. Bytes leave out the FCS. */
struct cxpmd_stats {
    uint64_t rx_packets;
    uint64_t rx_bytes;
    uint64_t tx_packets;
    uint64_t tx_bytes;
    /* Frames that did not reach the application, for any cause. */
    uint64_t rx_dropped;
    /* Packets that a send queue took and could not send, for any cause. */
    uint64_t tx_dropped;
    /* Each dropped frame counts under one cause. The first five may be CXPMD_UNAVAILABLE. */
    uint64_t rx_bad_crc;
    uint64_t rx_too_long;
    /* The physical port's own buffer was full. */
    uint64_t rx_congestion;
    /* A rule dropped it. */
    uint64_t rx_by_rule;
    /* No filter or rule took it, or the port was stopped. */
    uint64_t rx_no_rule;
    /* The ring had no buffer, because the pool had none, or because it was not polled in time. */
    uint64_t rx_pool_empty;
    uint64_t rx_ring_full;
    /* It was still in its queue when that was freed. */
    uint64_t rx_unread;
    uint64_t tx_too_short;
    uint64_t tx_too_long;
    uint64_t tx_bad_offload;
    /* Packets that were copied before they were sent; see cxpmd_tx_add_pool(). */
    uint64_t tx_copied;
};

/* A counter under the name that Linux's mlx5 driver gives it. */
struct cxpmd_counter {
    char name[64];
    uint64_t value;
};

/* It sends a few firmware commands. */
int cxpmd_port_stats(const struct cxpmd_port *port, struct cxpmd_stats *stats, size_t size);

/* The counters of `ethtool -S`: each queue's, the function's and the physical port's. Fills up to
 * `count`, and returns how many there are. */
int cxpmd_port_xstats(const struct cxpmd_port *port,
                      struct cxpmd_counter *counters,
                      size_t count,
                      size_t size);

/* The same for RDMA's `hw_counters`. Those that the function cannot read are left out. */
int cxpmd_rdma_counters(const struct cxpmd_rdma *rdma,
                        struct cxpmd_counter *counters,
                        size_t count,
                        size_t size);

#ifdef __cplusplus
}
#endif

#endif /* CXPMD_H */
