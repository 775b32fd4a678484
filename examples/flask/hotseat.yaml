apiVersion: hotseat.dev/v1
kind: Pool
metadata:
  name: flask
spec:
  runtime: python
  python: .venv
  preload: [flask]
---
apiVersion: hotseat.dev/v1
kind: Function
metadata:
  name: shop
spec:
  pool: flask
  code: {path: ./app}
  handler: main:app
  env: {CURRENCY: EUR}
  routes:
    - {prefix: "/shops/{tenant}", stripPrefix: true}
