# Written by: python -m hotseat.backends.kubernetes.crds deploy/chart/crds
apiVersion: apiextensions.k8s.io/v1
kind: CustomResourceDefinition
metadata:
  name: hibernations.hotseat.dev
spec:
  group: hotseat.dev
  scope: Namespaced
  names:
    kind: Hibernation
    listKind: HibernationList
    plural: hibernations
    singular: hibernation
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
    - name: Function
      type: string
      jsonPath: .spec.seat.function
    - name: Tenant
      type: string
      jsonPath: .spec.seat.tenant
    - name: Desire
      type: string
      jsonPath: .spec.desire
    - name: Phase
      type: string
      jsonPath: .status.phase
    - name: Snapshot
      type: string
      jsonPath: .status.snapshot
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
        description: Holds one seat asleep, or wakes it.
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
              seat:
                description: Cannot be changed.
                type: object
                properties:
                  function:
                    description: A function in the same namespace.
                    type: string
                    pattern: ^[a-z0-9]([-a-z0-9]{0,61}[a-z0-9])?$
                  tenant:
                    description: One of its tenants.
                    x-kubernetes-int-or-string: true
                required:
                - function
                - tenant
                x-kubernetes-validations:
                - rule: self == oldSelf
                  message: cannot be changed; declare a Hibernation of another name, or delete this
                    one first
              desire:
                description: While `Hibernate` stands, requests get 503 `held`.
                type: string
                enum:
                - Hibernate
                - Wake
              deletionPolicy:
                description: With `Delete`, removing this resource removes the seat's snapshots.
                type: string
                enum:
                - Retain
                - Delete
            required:
            - seat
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
                - Hibernating
                - Hibernated
                - Waking
                - Awake
                - Failed
              snapshot:
                description: The tag of the confirmed snapshot.
                type: string
        required:
        - spec
