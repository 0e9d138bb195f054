{{- if .Values.podMonitor.enabled }}
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata:
  {{- include "fastpath.metadata" (list . .Values.podMonitor.labels) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "fastpath.selector" . | nindent 6 }}
  podMetricsEndpoints:
    - port: http
      interval: {{ .Values.podMonitor.interval }}
      {{- with .Values.tls.secret }}
      scheme: https
      tlsConfig:
        serverName: {{ required "Prometheus reaches each pod by its address; set tls.serverName to a name in the certificate" $.Values.tls.serverName | quote }}
        ca:
          secret: {name: {{ quote . }}, key: ca.crt}
      {{- end }}
      authorization:
        credentials:
          name: {{ required "podMonitor.enabled needs a token; set secret to the name of a Secret that has the key read.token" .Values.secret | quote }}
          key: read.token
      relabelings:
        # The rules expect this job. A node's series go on when its monitor's pod is replaced.
        - {action: replace, targetLabel: job, replacement: fastpath}
        - {action: replace, targetLabel: instance, sourceLabels: [__meta_kubernetes_pod_node_name]}
        # `namespace` is the watched workload's, and not the monitor's.
        - {action: labeldrop, regex: namespace|pod|container}
{{- end }}
