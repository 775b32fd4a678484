apiVersion: hotseat.dev/v1
kind: Pool
metadata:
  name: python
spec:
  runtime: python
  preload: [sqlite3]
---
apiVersion: hotseat.dev/v1
kind: Function
metadata:
  name: notes
spec:
  pool: python
  code: {path: ./app}
  handler: main:app
  state: workspace
  idleTimeout: 30s
