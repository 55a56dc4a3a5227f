# Has the SR-IOV network device plug-in offer each ConnectX function on vfio-pci as the resource
# nvidia.com/cxpmd. If the cluster has this ConfigMap already, add the entry to its list instead.
apiVersion: v1
kind: ConfigMap
metadata:
  name: sriovdp-config
  namespace: kube-system
data:
  config.json: |
    {
      "resourceList": [
        {
          "resourcePrefix": "nvidia.com",
          "resourceName": "cxpmd",
          "selectors": [{"vendors": ["15b3"], "drivers": ["vfio-pci"]}]
        }
      ]
    }
