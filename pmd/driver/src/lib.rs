//! The ConnectX (mlx5) poll-mode driver behind cxpmd.
