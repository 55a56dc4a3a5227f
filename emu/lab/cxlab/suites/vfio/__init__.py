"""Our driver and cx-tool on the kernel's own VFIO, behind the guest's IOMMU."""

from ... import Lab
from . import awkward_host, service, sleeping, usual_host


def run(lab: Lab) -> None:
    usual_host.run(lab)
    sleeping.run(lab)
    service.run(lab)
    awkward_host.run(lab)
    awkward_host.run_without_iommu(lab)
