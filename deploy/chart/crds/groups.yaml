# Written by: python -m hotseat.backends.kubernetes.crds deploy/chart/crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: groups.hotseat.dev
spec:
  group: hotseat.dev
  scope: Namespaced
  names:
    kind: Group
    listKind: GroupList
    plural: groups
    singular: group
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
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Serving
      type: integer
      jsonPath: .status.ready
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
        description: A main agent, its sub-agents and its toolboxes, kept and suspended together.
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
              agent:
                type: object
                properties:
                  function:
                    description: Of the main agent and the sub-agents, in the same namespace.
                    type: string
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  replicas:
                    description: Sub-agents, besides the main one.
                    type: integer
                    minimum: 0
                    maximum: 500
                required:
                - function
              toolboxes:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      description: Its tenant is `GROUP/NAME`.
                      type: string
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                    function:
                      description: A function in the same namespace.
                      type: string
                      pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  required:
                  - name
                  - function
              suspend:
                description: Hibernate every member. Requests get 503 `held`.
                type: boolean
              snapshotPolicy:
                description: Whose snapshots outlive the group, or their place in it.
                type: string
                enum:
                - always
                - main-only
                - never
              forkOf:
                description: Begin as a copy of that group. It counts only for a new group.
                type: string
                pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
            required:
            - agent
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
              phase:
                type: string
                enum:
                - Pending
                - Scaling
                - Running
                - Suspending
                - Suspended
                - Waking
                - Failed
                - Deleting
              ready:
                description: Members that serve.
                type: integer
              members:
                type: array
                items:
                  type: object
                  properties:
                    name:
                      type: string
                    role:
                      type: string
                      enum:
                      - main
                      - agent
                      - toolbox
                    function:
                      type: string
                    tenant:
                      type: string
                    phase:
                      type: string
                      enum:
                      - Pending
                      - Starting
                      - Ready
                      - Held
                      - Hibernating
                      - Hibernated
                      - Failed
                      - SetAside
                      - Leaving
                    message:
                      type: string
                    instance:
                      type: string
                    snapshot:
                      description: The tag that this suspension has confirmed.
                      type: string
                    forked:
                      description: A sub-agent has its state, and may start.
                      type: boolean
                    failures:
                      type: integer
                    failedAt:
                      type: string
                      format: date-time
                    failedUnder:
                      description: Stands for the specs that the failures count for.
                      type: string
                  required:
                  - name
                  - role
                  - function
                  - tenant
              fork:
                description: How far `forkOf` has come.
                type: string
                enum:
                - Refused
                - Copying
                - Failed
                - Done
        required:
        - spec
