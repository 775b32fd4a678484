# exec: the server starts when a tenant claims the instance, with the function's code and env.
apiVersion: hotseat.dev/v1
kind: Pool
metadata:
  name: exec
spec:
  runtime: exec
---
apiVersion: hotseat.dev/v1
kind: Function
metadata:
  name: node-exec
spec:
  pool: exec
  code: {path: ./app}
  command: [node, server.js]
---
# http: the server already runs while warm, so a new tenant does not wait for Node to start.
apiVersion: hotseat.dev/v1
kind: Pool
metadata:
  name: node
spec:
  runtime: http
  command: [node, app/server.js]
---
apiVersion: hotseat.dev/v1
kind: Function
metadata:
  name: node-http
spec:
  pool: node
