apiVersion: hotseat.dev/v1
kind: Pool
metadata:
  name: fastapi
spec:
  runtime: python
  python: .venv        # has FastAPI, and need not have Hotseat
  preload: [fastapi]   # imported once, before any tenant asks
---
apiVersion: hotseat.dev/v1
kind: Function
metadata:
  name: notes
spec:
  pool: fastapi
  code: {path: ./app}
  handler: main:app
  routes:
    - host: "{tenant}.localhost"
