apiVersion: v2
name: fastpath
description: Alerts when sendfile or splice silently turns into copying, on every node
type: application
version: 0.3.0
appVersion: "0.3.0"
# The appArmorProfile field is from 1.30.
kubeVersion: ">=1.30.0-0"
