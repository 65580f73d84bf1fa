{{- $metadata := include "gpuslice.metadata" (list . "monitoring") | fromYaml }}
{{- $_ := merge $metadata.labels .Values.metrics.labels }}
{{- if .Values.metrics.podMonitor }}
---
apiVersion: monitoring.coreos.com/v1
kind: PodMonitor
metadata: {{- toYaml $metadata | nindent 2 }}
spec:
  selector:
    matchLabels: {app.kubernetes.io/name: gpuslice}
  podMetricsEndpoints:
    # The namespace, pod and container labels are the tenant's, not the exporter's.
    - {port: metrics, honorLabels: true}
{{- end }}
{{- if .Values.metrics.rules }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{- toYaml $metadata | nindent 2 }}
spec: {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.metrics.dashboard }}
---
{{- $_ := set $metadata.labels "grafana_dashboard" "1" }}
apiVersion: v1
kind: ConfigMap
metadata: {{- toYaml $metadata | nindent 2 }}
data:
  gpuslice.json: {{ .Files.Get "files/dashboard.json" | quote }}
{{- end }}
