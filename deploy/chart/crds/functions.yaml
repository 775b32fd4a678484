# Written by: python -m hotseat.backends.kubernetes.crds deploy/chart/crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: functions.hotseat.dev
spec:
  group: hotseat.dev
  scope: Namespaced
  names:
    kind: Function
    listKind: FunctionList
    plural: functions
    singular: function
    categories:
    - hotseat
  versions:
  - name: v1
    served: true
    storage: true
    subresources:
      status: {}
    additionalPrinterColumns:
    - name: Ready
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].status
    - name: Reason
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].reason
    - name: Pool
      type: string
      jsonPath: .spec.pool
    - name: Seats
      type: integer
      jsonPath: .status.seats
    - name: Age
      type: date
      jsonPath: .metadata.creationTimestamp
    - name: Message
      type: string
      jsonPath: .status.conditions[?(@.type=="Ready")].message
      priority: 1
    schema:
      openAPIV3Schema:
        type: object
        description: 'What callers address: a pool, optional code, and a policy.'
        properties:
          apiVersion:
            type: string
          kind:
            type: string
          metadata:
            type: object
            properties:
              name:
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
          spec:
            type: object
            properties:
              pool:
                description: A pool in the same namespace.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
              code:
                description: One of `path`, `inline`, `url` and `oci`.
                type: object
                properties:
                  path:
                    description: A file or a folder.
                    type: string
                  inline:
                    description: Text, saved as `main.py`.
                    type: string
                  url:
                    description: A zip or tar archive, or one file, over HTTP(S).
                    type: string
                  sha256:
                    description: Required with `url`. With `path`, applying the manifest sets it.
                    type: string
                  oci:
                    description: A code artifact in a registry, as `HOST/REPOSITORY@sha256:DIGEST`.
                    type: string
                  exclude:
                    description: '`path`: names or globs left out. The state folder always is.'
                    x-kubernetes-preserve-unknown-fields: true
                  pythonPath:
                    description: '`python`: folders in the code to import from, besides its root.'
                    x-kubernetes-preserve-unknown-fields: true
                x-kubernetes-validations:
                - rule: '!has(self.url) || self.url == '''' || has(self.sha256)'
                  message: url needs sha256; add what sha256sum prints for the download
              handler:
                description: '`python`: an ASGI or WSGI application, `main:app` if unset. `fission`:
                  entry point.'
                type: string
              fission:
                type: object
                properties:
                  version:
                    description: Of the environment's interface. 1 loads one file, and takes no `handler`.
                    type: integer
                    minimum: 1
                    maximum: 3
                  keepArchive:
                    description: Hand the server its code as one zip, as a jar is.
                    type: boolean
              command:
                description: '`exec`: the server, started at claim. `$(PORT)` is its port.'
                x-kubernetes-preserve-unknown-fields: true
              env:
                description: '`python`, `exec`: variables set at claim.'
                x-kubernetes-preserve-unknown-fields: true
              envFrom:
                description: '`python`, `exec`, `fission`: read at each claim, never shown.'
                type: array
                items:
                  type: object
                  properties:
                    file:
                      description: 'On one machine: a file of `NAME=value` lines.'
                      type: string
                    inherit:
                      description: 'On one machine: variables of `hotseat up` to pass on.'
                      x-kubernetes-preserve-unknown-fields: true
                    secret:
                      description: For Kubernetes; an error on one machine.
                      type: string
                    configMap:
                      description: For Kubernetes; an error on one machine.
                      type: string
                    mountPath:
                      description: '`fission`: a folder below `/secrets` or `/configs`, in which each
                        key is a file.'
                      type: string
              routes:
                description: Hosts and paths that lead here.
                type: array
                items:
                  type: object
                  properties:
                    host:
                      description: 'One label may be `{tenant}`. Default: any host.'
                      type: string
                    prefix:
                      description: Matches whole segments. One may be `{tenant}`.
                      type: string
                    path:
                      description: 'In place of `prefix`: the whole path, with `{name}` and `{name:regex}`.'
                      type: string
                    stripPrefix:
                      description: Remove `prefix`, or all of `path`, from the path.
                      type: boolean
                    methods:
                      description: '`GET` includes `HEAD`. Default: all.'
                      x-kubernetes-preserve-unknown-fields: true
                    tenant:
                      description: The tenant of every request on this route.
                      x-kubernetes-int-or-string: true
              direct:
                description: 'Reachable by header and `/fn/`. Default: only without routes.'
                type: boolean
              tenants:
                type: object
                properties:
                  required:
                    description: 'Refuse a request that names no tenant. Default: if stateful.'
                    type: boolean
                  pattern:
                    description: A regular expression the whole tenant must match.
                    type: string
                  max:
                    description: Most tenants with an instance at once.
                    type: integer
                    minimum: 1
                    maximum: 1000000
              auth:
                description: '`token`: a request needs a token, which names its tenant. Always for a
                  sandbox.'
                type: string
                enum:
                - none
                - token
              concurrency:
                description: Most requests in one instance at once, over all routers. 0 is no limit.
                type: integer
                minimum: 0
                maximum: 1000000
              scale:
                type: object
                properties:
                  min:
                    description: Instances of a seat while it is in use; at least one runs.
                    type: integer
                    minimum: 0
                    maximum: 1000000
                  max:
                    description: Most instances of a seat, draining ones included.
                    type: integer
                    minimum: 1
                    maximum: 1000000
                  targetInFlight:
                    description: Running requests to aim at, per instance.
                    type: integer
                    minimum: 1
                    maximum: 1000000
                  targetCpu:
                    description: Cores to aim at, per instance, such as `500m`.
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(m|[kMGT]|[KMGT]i)?$
                    minimum: 0
                  targetMemory:
                    description: Memory to aim at, per instance, such as `256Mi`.
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(m|[kMGT]|[KMGT]i)?$
                    minimum: 0
                  downAfter:
                    description: 'How long load must stay lower. Default: `idleTimeout`, at most `90s`.'
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)|(([0-9]+(\.[0-9]*)?|\.[0-9]+) ?(ms|[dhms])
                      ?)+)$
                    minimum: 0
                x-kubernetes-validations:
                - rule: '!has(self.min) || self.min <= (has(self.max) ? self.max : 10)'
                  message: min is above max, which is 10 by default; lower it, or raise max
              oneshot:
                description: A fresh instance for each request; `scale.max` at once.
                type: boolean
              idleTimeout:
                description: A seat with no open request for this long is reaped; `auto` learns when.
                x-kubernetes-preserve-unknown-fields: true
                pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)|(([0-9]+(\.[0-9]*)?|\.[0-9]+) ?(ms|[dhms]) ?)+|never|auto)$
                minimum: 0
              state:
                description: 'What outlives a seat''s one instance. Default: `none`; `workspace` for
                  a sandbox.'
                type: string
                enum:
                - none
                - workspace
                - memory
              snapshots:
                type: object
                properties:
                  every:
                    description: How often a changed workspace is saved while awake.
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)|(([0-9]+(\.[0-9]*)?|\.[0-9]+) ?(ms|[dhms])
                      ?)+|never)$
                    minimum: 0
                  keep:
                    description: How many of a seat's states are kept.
                    type: integer
                    minimum: 1
                    maximum: 1000000
                  expireAfter:
                    description: A seat that has slept for this long is deleted.
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)|(([0-9]+(\.[0-9]*)?|\.[0-9]+) ?(ms|[dhms])
                      ?)+|never)$
                    minimum: 0
                  maxSize:
                    description: A larger workspace is not saved, and its seat stays awake.
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(m|[kMGT]|[KMGT]i)?$
                    minimum: 0
              timeout:
                description: Until the response begins. Streams and WebSockets are not cut by it.
                x-kubernetes-preserve-unknown-fields: true
                pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)|(([0-9]+(\.[0-9]*)?|\.[0-9]+) ?(ms|[dhms]) ?)+)$
                minimum: 0
              drainTimeout:
                description: How long open requests keep an instance that was replaced.
                x-kubernetes-preserve-unknown-fields: true
                pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)|(([0-9]+(\.[0-9]*)?|\.[0-9]+) ?(ms|[dhms]) ?)+)$
                minimum: 0
              queue:
                type: object
                properties:
                  size:
                    description: Requests that may wait, per seat and router.
                    type: integer
                    minimum: 1
                    maximum: 1000000
                  timeout:
                    description: Longest wait for an instance or a slot.
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)|(([0-9]+(\.[0-9]*)?|\.[0-9]+) ?(ms|[dhms])
                      ?)+)$
                    minimum: 0
              restartedAt:
                description: Set by `hotseat restart`, and kept when a manifest leaves it out.
                type: string
            required:
            - pool
          status:
            type: object
            properties:
              observedGeneration:
                type: integer
              conditions:
                type: array
                items:
                  type: object
                  properties:
                    type:
                      type: string
                    status:
                      type: string
                    reason:
                      type: string
                    message:
                      type: string
                    lastTransitionTime:
                      type: string
                      format: date-time
                  required:
                  - type
                  - status
                  - reason
                  - message
                  - lastTransitionTime
              seats:
                type: integer
              versions:
                description: The newest version, then those to fall back on.
                type: array
                items:
                  type: object
                  properties:
                    revision:
                      type: string
                    program:
                      type: object
                      x-kubernetes-preserve-unknown-fields: true
                    started:
                      type: boolean
                  required:
                  - revision
                  - program
        required:
        - spec
