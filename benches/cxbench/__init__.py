"""The comparison with DPDK, libmlx5 and UCX. See docs/performance.md."""
