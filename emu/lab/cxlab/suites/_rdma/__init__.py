"""cxpmd and a verbs program as two RDMA peers, and the traffic that is verified between them."""
