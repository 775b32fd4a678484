apiVersion: hotseat.dev/v1
kind: Pool
metadata:
  name: python
spec:
  runtime: python
  warm: {min: 2}
---
apiVersion: hotseat.dev/v1
kind: Function
metadata:
  name: hello
spec:
  pool: python
  code: {path: ./app}
  handler: main:app
  idleTimeout: 90s
