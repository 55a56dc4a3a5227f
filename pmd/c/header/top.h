/* cxpmd: a poll-mode driver for NVIDIA ConnectX NICs, for Ethernet and RDMA.
 * SPDX-License-Identifier: MIT OR Apache-2.0
 *
 * Generated from pmd/c by cbindgen; do not edit it. The manual is docs/c-api.md.
 *
 * Errors. A function that fails returns a negative errno value, or NULL if it returns a pointer.
 * Either way it sets errno, and cxpmd_last_error() has the message. Unless its comment says what it
 * returns, success is 0. NULL for a pointer that is needed is EINVAL.
 *
 * Structures can grow, so each is passed with its `size`, which is its sizeof. Start settings from
 * their _init function, or pass NULL and 0 for the defaults. Fields that a program's structure
 * lacks get their defaults. Those that the library lacks are zeroed in results, and must be zero
 * in arguments, or the call fails with E2BIG.
 *
 * Handles may be destroyed in any order. A function that destroys or closes one accepts NULL, and
 * frees the handle even if it fails.
 *
 * Threads. One thread at a time may use a handle, unless its comment says that threads may share
 * it. Bursts, packets, posting and polling make no syscall, take no lock and allocate nothing,
 * once a thread has had its first packet.
 *
 * Timeouts are in milliseconds, and a negative one never ends.
 */
#ifndef CXPMD_H
#define CXPMD_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

struct cxpmd_ah;
