"""Loading Linux's driver."""

FEW_KEYS = "prof_sel=3"
"""For mlx5_core. By default mlx5_ib makes 6,000 memory keys for each PF, which takes long."""
LOAD_FOR_VERBS = f"modprobe mlx5_core {FEW_KEYS}; modprobe --all mlx5_ib ib_uverbs"
"""A command that gives Linux every free NIC, ready for libibverbs."""
