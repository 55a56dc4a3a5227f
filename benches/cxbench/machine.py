"""The guest in which instructions are counted."""

from cxlab import Machine

COUNTING = Machine(
    icount=True,
    kernel_args=[
        # Linux then maps all memory once. Otherwise each DMA mapping is a message to the model.
        "iommu=pt",
        # For BlueFlame.
        "iomem=relaxed",
    ],
    # Each doorbell waits for the model, which costs the guest no instructions. Otherwise send
    # rings would fill on a busy host.
    qemu_args=["-global", "vfio-user-pci.x-no-posted-writes=on"],
    timeout=3600,
)
