//! Hardware layouts and codes of ConnectX (mlx5) NICs.
