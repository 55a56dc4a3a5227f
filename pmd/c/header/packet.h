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
