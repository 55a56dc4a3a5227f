# cx-testpmd on a function from the SR-IOV device plug-in, as sriov-device-plugin.yaml sets it up.
# See docs/service.md.
apiVersion: v1
kind: Namespace
metadata:
  name: cxpmd
  labels:
    # IPC_LOCK, below, is all that the baseline level would refuse.
    pod-security.kubernetes.io/enforce: privileged
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: cx-testpmd
  namespace: cxpmd
spec:
  replicas: 1
  # A node may have no second function for a new pod while the old one runs.
  strategy:
    type: Recreate
  selector:
    matchLabels:
      app.kubernetes.io/name: cx-testpmd
  template:
    metadata:
      labels:
        app.kubernetes.io/name: cx-testpmd
      annotations:
        prometheus.io/scrape: "true"
        prometheus.io/port: "9810"
    spec:
      automountServiceAccountToken: false
      enableServiceLinks: false
      # Firmware may take a minute to answer a command.
      terminationGracePeriodSeconds: 90
      containers:
        - name: cx-testpmd
          # Your own image, with cx-testpmd and cx-tool on its PATH.
          image: cxpmd:0.1.0
          # No -a and no -l: it takes the functions and the CPUs that the pod was given.
          command: ["cx-testpmd", "--log-level=info", "--"]
          args: ["--forward-mode=macswap", "--metrics=0.0.0.0:9810", "--control=/run/cxpmd/control"]
          ports:
            - name: metrics
              containerPort: 9810
          # Requests default to these. With whole CPUs, the static CPU manager gives the pod its own.
          resources:
            limits:
              nvidia.com/cxpmd: "1"
              cpu: "2"
              memory: 256Mi
              # On a node with only 1 GiB pages: `hugepages-1Gi: 2Gi`. No mount is needed.
              hugepages-2Mi: 256Mi
          securityContext:
            # VFIO counts DMA memory as locked, and a pod cannot set that limit. A capability takes
            # effect only for root, who also owns the function's node.
            runAsUser: 0
            capabilities:
              drop: [ALL]
              add: [IPC_LOCK]
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            seccompProfile:
              type: RuntimeDefault
          # Nothing listens until the firmware has started, which may take two minutes.
          startupProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 2
            timeoutSeconds: 5
            failureThreshold: 150
          livenessProbe:
            httpGet: {path: /livez, port: metrics}
            periodSeconds: 10
            timeoutSeconds: 5
          readinessProbe:
            httpGet: {path: /readyz, port: metrics}
            periodSeconds: 5
            timeoutSeconds: 5
            failureThreshold: 2
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - name: run
              mountPath: /run/cxpmd
      volumes:
        - name: run
          emptyDir: {}
