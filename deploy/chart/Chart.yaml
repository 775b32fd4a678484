apiVersion: v2
name: hotseat
description: Gives every tenant a server of its own, from a pool of warm pods.
type: application
version: 0.1.0
appVersion: 0.1.0
# For native sidecars, and for `sleep` in a preStop hook.
kubeVersion: ">=1.30.0-0"
