//! A poll-mode driver for NVIDIA ConnectX (mlx5) NICs.
