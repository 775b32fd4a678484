apiVersion: hotseat.dev/v1
kind: Pool
metadata:
  name: python
spec:
  warm: {min: 3}
---
apiVersion: hotseat.dev/v1
kind: Function
metadata:
  name: agent
spec:
  pool: python
  code: {path: ./app}
  state: workspace
---
apiVersion: hotseat.dev/v1
kind: Group
metadata:
  name: primes
spec:
  agent: {function: agent, replicas: 2}
  suspend: false
