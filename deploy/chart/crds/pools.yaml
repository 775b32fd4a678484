# Written by: python -m hotseat.backends.kubernetes.crds deploy/chart/crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: pools.hotseat.dev
spec:
  group: hotseat.dev
  scope: Namespaced
  names:
    kind: Pool
    listKind: PoolList
    plural: pools
    singular: pool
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
    - name: Warm
      type: integer
      jsonPath: .status.warm
    - name: Starting
      type: integer
      jsonPath: .status.starting
    - name: Claimed
      type: integer
      jsonPath: .status.claimed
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
        description: A supply of identical warm instances that belong to nobody yet.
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
              runtime:
                description: What a warm instance is.
                type: string
                enum:
                - python
                - http
                - exec
                - sandbox
                - skipper
                - fission
              python:
                description: '`python`: on one machine, the interpreter or its environment. Default:
                  Hotseat''s.'
                type: string
              preload:
                description: '`python`: modules imported while warm.'
                x-kubernetes-preserve-unknown-fields: true
              command:
                description: '`http`: the server, started while warm. `$(PORT)` is its port.'
                x-kubernetes-preserve-unknown-fields: true
              workingDir:
                description: '`http`, on one machine: where `command` starts. Default: the manifest''s
                  folder.'
                type: string
              readinessPath:
                description: '`http`, `exec`: ready once a GET answers below 400. Default: once the
                  port accepts.'
                type: string
              env:
                description: Variables for every instance.
                x-kubernetes-preserve-unknown-fields: true
              warm:
                type: object
                properties:
                  min:
                    description: Instances kept warm. With 0, every first request is cold.
                    type: integer
                    minimum: 0
                    maximum: 1000000
                  max:
                    description: 'Up to this, the pool follows its claims. Default: `min`.'
                    type: integer
                    minimum: 0
                    maximum: 1000000
                  downAfter:
                    description: How long a burst of claims keeps the pool larger.
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)|(([0-9]+(\.[0-9]*)?|\.[0-9]+) ?(ms|[dhms])
                      ?)+)$
                    minimum: 0
                x-kubernetes-validations:
                - rule: '!has(self.max) || self.max >= (has(self.min) ? self.min : 2)'
                  message: max is below min, which is 2 by default; raise it, or lower min
              maxInstances:
                description: Warm and claimed together. Trying out a changed pool may take one more.
                type: integer
                minimum: 1
                maximum: 1000000
              startTimeout:
                description: For an instance to turn warm, and again for a function to start in it.
                x-kubernetes-preserve-unknown-fields: true
                pattern: ^(([0-9]+(\.[0-9]*)?|\.[0-9]+)|(([0-9]+(\.[0-9]*)?|\.[0-9]+) ?(ms|[dhms]) ?)+)$
                minimum: 0
              resources:
                type: object
                properties:
                  cpu:
                    description: 'On one machine: only under `bubblewrap`.'
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(m|[kMGT]|[KMGT]i)?$
                    minimum: 0
                  memory:
                    description: 'On one machine: only under `bubblewrap`.'
                    x-kubernetes-preserve-unknown-fields: true
                    pattern: ^([0-9]+(\.[0-9]*)?|\.[0-9]+)(m|[kMGT]|[KMGT]i)?$
                    minimum: 0
              isolation:
                description: 'On one machine: what keeps instances apart. Default: `bubblewrap` for
                  a sandbox.'
                type: string
                enum:
                - none
                - bubblewrap
              network:
                description: 'Under `bubblewrap` and on Kubernetes. Default: `outbound`; `none` for
                  a sandbox.'
                type: string
                enum:
                - outbound
                - none
              memorySnapshots:
                description: 'Lets its functions use `state: memory`.'
                type: boolean
              image:
                description: For Kubernetes; ignored on one machine.
                type: string
              podTemplate:
                description: For Kubernetes; ignored on one machine.
                type: object
                x-kubernetes-preserve-unknown-fields: true
              restartedAt:
                description: Set by `hotseat restart`, and kept when a manifest leaves it out.
                type: string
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
              starting:
                type: integer
              warm:
                type: integer
              claimed:
                type: integer
              warmTarget:
                description: How many it means to keep warm.
                type: integer
              lastGood:
                description: The newest version that turned warm.
                type: object
                properties:
                  revision:
                    type: string
                  spec:
                    type: object
                    x-kubernetes-preserve-unknown-fields: true
                required:
                - revision
                - spec
