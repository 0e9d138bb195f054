# Build the image with `scripts/package image`, and push it to a registry of your own.
image:
  repository: ""  # required
  tag: ""  # the chart's appVersion by default
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The content of fastpath.toml. The chart sets state_dir, host and dashboard.listen.
# Name a credential by its file, since this text goes into a ConfigMap:
#   config: |
#     [[receivers]]
#     url_file = "/run/secrets/fastpath/webhook.url"
config: ""

# Globs of programs, units and workloads that the probes leave alone, such as "cache/redis/*".
exclude: []
# The most that the probes may add to a busy service's CPU time, such as "2%".
maxOverhead: ""

# The name of a Secret in the release's namespace. Each key is a file in /run/secrets/fastpath.
# Its read.token and admin.token, if it has them, are every node's tokens for as long as it has.
secret: ""

tls:
  # The name of a Secret with tls.crt and tls.key, to serve HTTPS. The PodMonitor trusts its ca.crt.
  secret: ""
  serverName: ""  # a name in that certificate, which Prometheus checks

# More variables for the daemon, such as HTTPS_PROXY, as in a container's `env`.
env: []

# Where the nodes share baselines: `configmap` for ConfigMaps in the release's namespace, an
# s3://BUCKET/PREFIX with its keys in `env`, or "" for nowhere.
baselineStore: configmap

# The folder on each node that keeps its baselines, alerts and history.
stateDir: /var/lib/fastpath

# Where a browser reaches a node's dashboard, such as "https://$(NODE_NAME).example.com:9470".
# Without it, alerts have no link.
externalUrl: ""
# Also serve `port` on each node's own address.
hostPort: false

port: 9470
# Listen on IPv6 and not IPv4, where a pod's first address is IPv6.
ipv6: false

securityContext:
  # Kubernetes gives capabilities to no other user.
  runAsUser: 0
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities:
    drop: [ALL]
    add:
      - BPF  # creates the maps and loads the probes
      - PERFMON  # lets a probe trace, and read the kernel's structures
      - SYS_PTRACE  # opens other processes' /proc entries, and through PID 1's the node's files
      - DAC_READ_SEARCH  # reads other users' binaries, to name the culprit
      - SETUID  # this and the next let the dashboard and the symbol worker become nobody
      - SETGID
      - KILL  # ends those two when they hang
      - SYS_RESOURCE  # lifts the limit on locked memory, which holds the maps on Linux 5.10
  # Older CRI-O allows bpf() only with SYS_ADMIN. There, use Unconfined or a profile of your own.
  seccompProfile:
    type: RuntimeDefault
  # The runtime's profile forbids reading the /proc entries of processes outside it.
  appArmorProfile:
    type: Unconfined
  # And so does SELinux's container_t.
  seLinuxOptions:
    type: spc_t

resources:
  requests:
    cpu: 50m
    memory: 256Mi
  limits:
    cpu: "1"
    memory: 1Gi

# Each asks /healthz, which fails once the last reading is 5 s old.
startupProbe:
  periodSeconds: 5
  timeoutSeconds: 5
  failureThreshold: 36
readinessProbe:
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 3
livenessProbe:
  periodSeconds: 10
  timeoutSeconds: 5
  failureThreshold: 6

nodeSelector:
  kubernetes.io/os: linux
tolerations:
  - operator: Exists
affinity: {}
priorityClassName: ""
podLabels: {}
podAnnotations: {}
maxUnavailable: 10%

# Objects for the Prometheus operator. `labels` are those that your Prometheus selects them by.
podMonitor:
  enabled: false  # needs read.token in the Secret
  labels: {}
  interval: 30s
prometheusRule:
  enabled: false
  labels: {}
