//! A strict software model of a ConnectX (mlx5) NIC.

pub mod wire;
