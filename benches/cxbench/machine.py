"""The guest in which instructions are counted."""

from cxlab import Machine

COUNTING = Machine(
    icount=True,
    kernel_args=[
        # Linux then maps all memory once, and not each of its pages for the model to hear of.
        "iommu=pt",
        # For BlueFlame.
        "iomem=relaxed",
    ],
    # A doorbell waits for the model, uncounted, so that no send ring fills on a busy host.
    qemu_args=["-global", "vfio-user-pci.x-no-posted-writes=on"],
    timeout=3600,
)
