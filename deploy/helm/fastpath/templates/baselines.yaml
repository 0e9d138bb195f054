{{- if eq .Values.baselineStore "configmap" }}
{{- $name := include "fastpath.name" . }}
{{- $shards := list }}
{{- range until 16 }}
{{- $shard := printf "%s-baselines-%d" $name . }}
{{- $shards = append $shards $shard }}
# The monitors fill it, and an upgrade leaves what they wrote.
apiVersion: v1
kind: ConfigMap
metadata:
  {{- set (include "fastpath.metadata" (list $ dict) | fromYaml) "name" $shard | toYaml | nindent 2 }}
---
{{- end }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "fastpath.metadata" (list . dict) | nindent 2 }}
automountServiceAccountToken: false
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  {{- include "fastpath.metadata" (list . dict) | nindent 2 }}
rules:
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: {{ toJson $shards }}
    verbs: [get, patch]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  {{- include "fastpath.metadata" (list . dict) | nindent 2 }}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: {{ $name }} }
subjects:
  - {kind: ServiceAccount, name: {{ $name }}, namespace: {{ .Release.Namespace | quote }} }
{{- end }}
