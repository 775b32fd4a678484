# Prometheus rules for Hotseat. `job` tells installations apart; see docs/monitoring.md.
# Counters are summed over the controllers. Of a shared gauge each has the whole, so it takes max.
groups:
  - name: hotseat
    rules:
      # The figures are those of "hotseat doctor". Neither a new tenant nor a oneshot is a reclaim.
      - alert: HotseatReuseCollapsed
        expr: |
          sum by (job, namespace, function) (increase(hotseat_function_reclaims_total[10m])) >= 5
          >= 0.25 * sum by (job, namespace, function) (increase(hotseat_function_requests_total[10m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: Function {{ $labels.namespace }}/{{ $labels.function }} has stopped reusing its instances.
          cause: >-
            Its tenants keep needing a new instance within minutes of losing the last one.
            The commonest reason for the loss is
            {{ range printf "topk(1, sum by (reason) (increase(hotseat_function_reclaims_total{job=%q, namespace=%q, function=%q}[10m])))" $labels.job $labels.namespace $labels.function | query }}{{ .Labels.reason }}{{ end }}.
          cure: >-
            Reaped: raise idleTimeout, or set it to auto. Evicted: raise the pool's maxInstances.
            InstanceLost: read "hotseat logs". Replaced: find what keeps changing the function.
            Unknown: find what deletes its instances.

      - alert: HotseatClaimConflicts
        expr: |
          sum by (job, namespace, pool) (increase(hotseat_claim_attempts_total{result="conflict"}[10m])) >= 10
          >= 0.1 * sum by (job, namespace, pool) (increase(hotseat_claim_attempts_total[10m]))
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: A tenth or more of the claims on pool {{ $labels.namespace }}/{{ $labels.pool }} end in a conflict.
          cause: Controllers try the same warm pods, their watches lag, or something else keeps writing to the pods.
          cure: If hotseat_claim_fallbacks_total rises too, raise warm.min. Otherwise look at hotseat_informer_lag_seconds, and at what else patches the pods.

      - alert: HotseatPoolUndersized
        expr: |
          sum by (job, namespace, pool) (increase(hotseat_claim_wait_seconds_count[10m])) >= 5
          >= 0.2 * sum by (job, namespace, pool) (increase(hotseat_claim_attempts_total{result="won"}[10m]))
          and max by (job, namespace, pool) (hotseat_pool_warm_target) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A fifth or more of the claims on pool {{ $labels.namespace }}/{{ $labels.pool }} find nothing warm.
          cause: Claims come faster than warm instances are replaced, or the pool is at maxInstances.
          cure: Raise warm.min or warm.max. If the pool is full, raise maxInstances or lower its functions' idleTimeout.

      - alert: HotseatHibernationStuck
        expr: max by (job, namespace, function) (hotseat_unsaved_seats) > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: Seats of function {{ $labels.namespace }}/{{ $labels.function }} cannot be saved.
          cause: The snapshot store is down, full or refusing, or a workspace is past snapshots.maxSize.
          cure: Mend what "hotseat doctor" names, and they are saved. Until then do not delete their instances, which hold the only copy.

      - alert: HotseatHibernationHangs
        expr: max by (job, namespace, function) (hotseat_longest_hibernation_seconds) > 900
        for: 1m
        labels: {severity: warning}
        annotations:
          summary: A seat of function {{ $labels.namespace }}/{{ $labels.function }} has been saving or stopping for over 15 minutes.
          cause: The snapshot store does not answer, a request outlasts a long drainTimeout, or the pod's node is dead.
          cure: Find the seat with "hotseat get seats", and check the store. Only if its node is dead, force the pod's deletion.

      - alert: HotseatHibernationFailed
        expr: max by (job) (hotseat_hibernations{phase="Failed"}) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: A Hibernation resource stays Failed.
          cause: Its seat cannot be saved or woken in time, or an older Hibernation names the same seat.
          cure: Read its Ready condition with "hotseat describe hibernation".

      - alert: HotseatWorkspaceLost
        expr: sum by (job, reason) (increase(hotseat_events_total{reason=~"WorkspaceLost|SnapshotCorrupt"}[30m])) > 0
        labels: {severity: critical}
        annotations:
          summary: A seat has lost state.
          cause: Its instance went without its last save, or its snapshot is damaged.
          cure: Find the seat with "hotseat get events". Lower snapshots.every to lose less, or go back with "hotseat snapshot restore".

      - alert: HotseatRequestsRefused
        expr: |
          sum by (job, namespace, function) (increase(hotseat_function_failures_total{cause="refused"}[5m])) >= 5
          >= 0.05 * sum by (job, namespace, function) (increase(hotseat_function_requests_total[5m]))
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: Hotseat answers 5% or more of the requests for {{ $labels.namespace }}/{{ $labels.function }} with an error.
          cause: Its instances fail to start, crash or time out, its queue or its pool is full, or its seats are held.
          cure: The code is in hotseat_errors_total, and the cure in each answer and in "hotseat describe function".

      - alert: HotseatGroupFailed
        expr: max by (job) (hotseat_groups{phase="Failed"}) > 0
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: A group stays Failed.
          cause: A member keeps failing, or cannot be saved or copied.
          cure: Read its members' messages with "hotseat describe group".

      - alert: HotseatInformerBehind
        expr: |
          max by (job, instance, resource) (hotseat_informer_behind_seconds) > 10
          or max by (job, instance, resource) (hotseat_informers_broken) > 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Controller {{ $labels.instance }} acts on an old view of {{ $labels.resource }}.
          cause: The API server is overloaded, out of reach or refusing, or the controller is short of CPU.
          cure: Read the controller's log, and check the API server and the controller's Role and CPU.

      - alert: HotseatWorkQueueStuck
        expr: |
          max by (job, instance, queue) (hotseat_work_queue_longest_running_seconds{queue!="expiry"}) > 600
          or sum by (job, instance, queue) (increase(hotseat_work_queue_failures_total[5m])) >= 5
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The {{ $labels.queue }} queue of controller {{ $labels.instance }} does not get its work done.
          cause: A reconcile hangs or keeps failing, as a rule on the API server or the snapshot store.
          cure: Read the lines with "reconciling" in the controller's log. Restarting a controller is safe.

      - alert: HotseatControllersUnlinked
        expr: min by (job) (hotseat_controllers_linked) < max by (job) (hotseat_controllers)
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: Not all controllers reach each other, so no idle instance is reaped.
          cause: The network between them is cut, or they have different link keys.
          cure: Open the link port between the controllers, and give them the same keys.

      - alert: HotseatNoRouter
        expr: sum by (job) (hotseat_routers) == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: No router is linked to a controller, so no new tenant is served.
          cause: The routers are down, cannot reach the controllers, or have another link key.
          cure: Read a router's log.
