"""A model NIC as mlx5_ib shows it."""

import re
from collections import Counter

from ... import Guest, Lab
from ..linux.port import Port, expect_soon


class Device(Port):
    """A port with its RDMA device, `name`."""

    def __init__(self, lab: Lab, guest: Guest, index: int) -> None:
        super().__init__(lab, guest, index)
        self.name = guest.output(f"ls /sys/bus/pci/devices/{self.model.address}/infiniband")
        self._folder = f"/sys/class/infiniband/{self.name}/ports/1"
        self.gid_index = 0
        """Where its IPv4 address is in the GID table for RoCEv2, once it is active."""

    def wait_until_active(self) -> None:
        """Waits for the link, and for the address to reach the GID table."""
        self.wait_for_link()

        def has_gid() -> bool:
            shown = self.run(f"ibv_devinfo --verbose --ib-dev {self.name}")
            found = re.search(rf"GID\[ *(\d+)\]:\s*::ffff:{re.escape(self.ip)}, RoCE v2", shown)
            self.gid_index = int(found[1]) if found else 0
            return bool(found) and "PORT_ACTIVE" in shown

        expect_soon(has_gid, True, f"whether {self.name} is active and has its GID")
        # Linux would otherwise repeat counts for 10 ms.
        self.guest.run(f"echo 0 > {self._folder}/hw_counters/lifespan")

    def hw_counters(self, *names: str) -> Counter[str]:
        """Some of Linux's `hw_counters`."""
        shown = self.guest.output(f"cd {self._folder}/hw_counters; cat {' '.join(names)}")
        return Counter(dict(zip(names, map(int, shown.split()), strict=True)))
