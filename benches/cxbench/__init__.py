"""The comparison with DPDK and libmlx5. See docs/performance.md."""
