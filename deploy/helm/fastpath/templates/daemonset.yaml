{{- $inCluster := eq .Values.baselineStore "configmap" -}}
apiVersion: apps/v1
kind: DaemonSet
metadata:
  {{- include "fastpath.metadata" (list . dict) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "fastpath.selector" . | nindent 6 }}
  updateStrategy:
    # No surge: a node's state folder takes one daemon at a time.
    rollingUpdate:
      maxUnavailable: {{ .Values.maxUnavailable }}
  template:
    metadata:
      labels:
        {{- merge (include "fastpath.selector" . | fromYaml) .Values.podLabels | toYaml | nindent 8 }}
      annotations:
        {{- $own := dict "checksum/config" (sha256sum .Values.config) "kubectl.kubernetes.io/default-container" "fastpath" }}
        {{- merge $own .Values.podAnnotations | toYaml | nindent 8 }}
    spec:
      hostPID: true
      {{- if $inCluster }}
      serviceAccountName: {{ include "fastpath.name" . }}
      {{- end }}
      # The usual token is readable by all, and so by the dashboard's process.
      automountServiceAccountToken: false
      enableServiceLinks: false
      {{- range $key := list "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
      {{- with index $.Values $key }}
      {{- dict $key . | toYaml | nindent 6 }}
      {{- end }}
      {{- end }}
      initContainers:
        # The kubelet makes the state folder readable by all.
        - name: prepare
          {{- include "fastpath.image" . | nindent 10 }}
          command: [chmod, "700", /var/lib/fastpath]
          securityContext:
            {{- $none := dict "capabilities" (dict "drop" (list "ALL")) }}
            {{- merge $none (omit .Values.securityContext "capabilities" "appArmorProfile") | toYaml | nindent 12 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /var/lib/fastpath}
      containers:
        - name: fastpath
          {{- include "fastpath.image" . | nindent 10 }}
          args:
            - daemon
            - --state-dir=/var/lib/fastpath
            - --host=$(NODE_NAME)
            - --listen={{ ternary "[::]" "0.0.0.0" .Values.ipv6 }}:{{ .Values.port }}
            {{- range .Values.exclude }}
            - {{ printf "--exclude=%s" . | quote }}
            {{- end }}
            {{- with .Values.maxOverhead }}
            - {{ printf "--max-overhead=%s" . | quote }}
            {{- end }}
            {{- with .Values.externalUrl }}
            - {{ printf "--external-url=%s" . | quote }}
            {{- end }}
            {{- if $inCluster }}
            - --baseline-store=configmap://{{ .Release.Namespace }}/{{ include "fastpath.name" . }}-baselines
            {{- else if .Values.baselineStore }}
            - {{ printf "--baseline-store=%s" .Values.baselineStore | quote }}
            {{- end }}
            {{- if .Values.secret }}
            - --token-dir=/run/secrets/fastpath
            {{- end }}
            {{- if .Values.tls.secret }}
            - --tls-cert=/run/secrets/fastpath-tls/tls.crt
            - --tls-key=/run/secrets/fastpath-tls/tls.key
            {{- end }}
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef:
                  fieldPath: spec.nodeName
            {{- with .Values.env }}
            {{- toYaml . | nindent 12 }}
            {{- end }}
          ports:
            - name: http
              containerPort: {{ .Values.port }}
              {{- if .Values.hostPort }}
              hostPort: {{ .Values.port }}
              {{- end }}
          {{- range $probe := list "startupProbe" "readinessProbe" "livenessProbe" }}
          {{- with index $.Values $probe }}
          {{ $probe }}:
            httpGet: {path: /healthz, port: http, scheme: {{ if $.Values.tls.secret }}HTTPS{{ else }}HTTP{{ end }} }
            {{- toYaml . | nindent 12 }}
          {{- end }}
          {{- end }}
          securityContext:
            {{- toYaml .Values.securityContext | nindent 12 }}
          resources:
            {{- toYaml .Values.resources | nindent 12 }}
          terminationMessagePolicy: FallbackToLogsOnError
          volumeMounts:
            - {name: state, mountPath: /var/lib/fastpath}
            - {name: config, mountPath: /etc/fastpath, readOnly: true}
            - {name: cgroups, mountPath: /sys/fs/cgroup, readOnly: true}
            - {name: tmp, mountPath: /tmp}
            {{- if $inCluster }}
            - {name: account, mountPath: /var/run/secrets/kubernetes.io/serviceaccount, readOnly: true}
            {{- end }}
            {{- if .Values.secret }}
            - {name: secret, mountPath: /run/secrets/fastpath, readOnly: true}
            {{- end }}
            {{- if .Values.tls.secret }}
            - {name: tls, mountPath: /run/secrets/fastpath-tls, readOnly: true}
            {{- end }}
      volumes:
        - name: state
          hostPath: {path: {{ .Values.stateDir | quote }}, type: DirectoryOrCreate}
        - name: config
          configMap: {name: {{ include "fastpath.name" . }}, defaultMode: 0400}
        # A process that has exited is known only by the number of its cgroup.
        - name: cgroups
          hostPath: {path: /sys/fs/cgroup, type: Directory}
        - name: tmp
          emptyDir: {sizeLimit: 64Mi}
        {{- if $inCluster }}
        - name: account
          projected:
            defaultMode: 0400
            sources:
              - serviceAccountToken: {path: token}
              - configMap: {name: kube-root-ca.crt, items: [{key: ca.crt, path: ca.crt}]}
        {{- end }}
        {{- with .Values.tls.secret }}
        - name: tls
          secret: {secretName: {{ quote . }}, defaultMode: 0400}
        {{- end }}
        {{- with .Values.secret }}
        - name: secret
          secret: {secretName: {{ quote . }}, defaultMode: 0400}
        {{- end }}
