"""Loading Linux's driver."""

FEW_KEYS = "prof_sel=3"
"""For mlx5_core. By default mlx5_ib makes 6,000 memory keys for each PF, which takes long."""
