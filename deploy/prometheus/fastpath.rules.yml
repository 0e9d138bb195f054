# A service is compared across hosts by name and route, and in Kubernetes by its workload too.
# Its id holds a UID, which may differ.
# A ratio exists only where at least 100 kB a second are relayed, so that idle is never 0 or 1.
groups:
  - name: fastpath
    rules:
      # Where each service that relays runs. Outside pods, a container's name may differ by host.
      - record: instance_service:fastpath_place:info
        expr: |
          (
            group by (job, instance, service_id, namespace, workload) (
              fastpath_service_info{namespace!=""}
              and on (job, instance, service_id) fastpath_bytes_total{route!=""}
            )
            or on (job, instance, service_id)
            group by (job, instance, service_id) (fastpath_bytes_total{route!=""})
          )
          * on (job, instance) group_left (host) fastpath_monitor_info

      - record: instance_class:fastpath_bytes:rate5m
        expr: |
          sum without (port) (rate(fastpath_bytes_total{route!=""}[5m]))
          * on (job, instance, service_id) group_left (host, namespace, workload)
            instance_service:fastpath_place:info

      # The daemon's own measure: the fast bytes, and the copies' weight.
      - record: instance_class:fastpath_weight:rate5m
        expr: |
          instance_class:fastpath_bytes:rate5m{class="fast"}
          or label_replace(
            sum without (port) (rate(fastpath_copied_weight_bytes_total[5m]))
            * on (job, instance, service_id) group_left (host, namespace, workload)
              instance_service:fastpath_place:info,
            "class", "copied", "", ""
          )

      - record: host:fastpath_fast_bytes:rate5m
        expr: |
          sum by (service_name, namespace, workload, route, host)
            (instance_class:fastpath_bytes:rate5m{class="fast"})
      - record: host:fastpath_relayed_bytes:rate5m
        expr: |
          sum by (service_name, namespace, workload, route, host)
            (instance_class:fastpath_weight:rate5m)
      - record: host:fastpath_fast_per_relayed:ratio_rate5m
        expr: host:fastpath_fast_bytes:rate5m / (host:fastpath_relayed_bytes:rate5m >= 1e5)

      - record: service_class:fastpath_bytes:rate5m
        expr: |
          sum by (service_name, namespace, workload, route, class)
            (instance_class:fastpath_bytes:rate5m)
      - record: service:fastpath_fast_bytes:rate5m
        expr: sum without (host) (host:fastpath_fast_bytes:rate5m)
      - record: service:fastpath_relayed_bytes:rate5m
        expr: sum without (host) (host:fastpath_relayed_bytes:rate5m)
      - record: service:fastpath_fast_per_relayed:ratio_rate5m
        expr: service:fastpath_fast_bytes:rate5m / (service:fastpath_relayed_bytes:rate5m >= 1e5)
      - record: service:fastpath_bounce_cpu_seconds:rate5m
        expr: sum by (service_name) (rate(fastpath_bounce_cpu_seconds_total[5m]))

      # For each host, the ratio of all the others: a busy canary must not lower its own bar.
      - record: peers:fastpath_fast_per_relayed:ratio_rate5m
        expr: |
          (service:fastpath_fast_bytes:rate5m
            - ignoring (host) group_right () host:fastpath_fast_bytes:rate5m)
          /
          ((service:fastpath_relayed_bytes:rate5m
            - ignoring (host) group_right () host:fastpath_relayed_bytes:rate5m) >= 1e5)

      # Where nothing else copies, a new copier shows at 5%; otherwise it takes a fifth.
      # Not just after a deployment, or it would go on firing for minutes after a rollback.
      - alert: FastpathCanaryBehindPeers
        expr: |
          host:fastpath_fast_per_relayed:ratio_rate5m
          <= (
            (peers:fastpath_fast_per_relayed:ratio_rate5m >= 0.999) - 0.04
            or (peers:fastpath_fast_per_relayed:ratio_rate5m >= 0.5) - 0.2
          )
          unless on (service_name, namespace, workload, host) (
            (fastpath_deployment_start_time_seconds > time() - 5 * 60)
            * on (job, instance, service_id) group_left (host, namespace, workload)
              instance_service:fastpath_place:info
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.service_name }}{{ with $labels.workload }} ({{ . }}){{ end }}
            on {{ $labels.host }} moves
            {{ $value | humanizePercentage }} of its bytes on the fast path, well below its peers.

      # A version is the first of these that is known: what `fastpath mark` said, an image with a
      # digit in its tag (which `latest` lacks), the build id, and any other image.
      - record: instance_version:fastpath_deployment:info
        expr: |
          (
            fastpath_deployment_info{version!=""}
            or ignoring (version) label_replace(
              fastpath_deployment_info{image=~".*:[^/]*[0-9][^/]*"}, "version", "$1", "image", "(.+)"
            )
            or ignoring (version) label_replace(
              fastpath_deployment_info{build_id!=""}, "version", "$1", "build_id", "(.+)"
            )
            or ignoring (version) label_replace(
              fastpath_deployment_info{image!=""}, "version", "$1", "image", "(.+)"
            )
          )
          * on (job, instance, service_id) group_left (namespace, workload)
            instance_service:fastpath_place:info

      # A deployment counts once it is older than the rate's window, which then holds none of its
      # predecessor's bytes.
      - record: instance_version:fastpath_deployment_start_time_seconds:settled
        expr: |
          (fastpath_deployment_start_time_seconds < time() - 5 * 60)
          * on (job, instance, service_id) group_left (version, namespace, workload)
            instance_version:fastpath_deployment:info
      - record: version:fastpath_deployment_start_time_seconds:min
        expr: |
          min by (service_name, namespace, workload, version)
            (instance_version:fastpath_deployment_start_time_seconds:settled)
      - record: version_class:fastpath_bytes:rate5m
        expr: |
          sum by (service_name, namespace, workload, route, version, class) (
            instance_class:fastpath_weight:rate5m
            * on (job, instance, service_id) group_left (version)
            sgn(instance_version:fastpath_deployment_start_time_seconds:settled)
          )
      - record: version:fastpath_fast_bytes:rate5m
        expr: sum without (class) (version_class:fastpath_bytes:rate5m{class="fast"})
      - record: version:fastpath_relayed_bytes:rate5m
        expr: sum without (class) (version_class:fastpath_bytes:rate5m) >= 1e5
      - record: version:fastpath_fast_per_relayed:ratio_rate5m
        expr: version:fastpath_fast_bytes:rate5m / version:fastpath_relayed_bytes:rate5m

      # The two versions that appeared last on any host, even if the older now runs on none.
      - record: version:fastpath_first_start_time_seconds:top2
        expr: |
          topk by (service_name, namespace, workload)
            (2, min_over_time(version:fastpath_deployment_start_time_seconds:min[2d]))
      - record: previous_version:fastpath_fast_per_relayed:ratio_rate2d
        expr: |
          sum_over_time(version:fastpath_fast_bytes:rate5m[2d])
          / sum_over_time(version:fastpath_relayed_bytes:rate5m[2d])
          and on (service_name, namespace, workload, version) (
            version:fastpath_first_start_time_seconds:top2
            < ignoring (version) group_left ()
            max without (version) (version:fastpath_first_start_time_seconds:top2)
          )

      - alert: FastpathVersionRegressed
        expr: |
          (
            version:fastpath_fast_per_relayed:ratio_rate5m
            and on (service_name, namespace, workload, version)
            topk by (service_name, namespace, workload)
              (1, version:fastpath_first_start_time_seconds:top2) > time() - 24 * 3600
          )
          <= on (service_name, namespace, workload, route) group_left ()
          (
            (previous_version:fastpath_fast_per_relayed:ratio_rate2d >= 0.999) - 0.04
            or (previous_version:fastpath_fast_per_relayed:ratio_rate2d >= 0.5) - 0.2
          )
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.service_name }}{{ with $labels.workload }} ({{ . }}){{ end }}
            {{ $labels.version }} moves
            {{ $value | humanizePercentage }} of its bytes on the fast path, well below the
            version before it.

      # Across routes, as when a cache turns into a proxy: all that goes to sockets, by version.
      - record: version:fastpath_fast_to_sockets:rate5m
        expr: |
          sum by (service_name, namespace, workload, version)
            (version_class:fastpath_bytes:rate5m{route=~".+_to_socket", class="fast"})
      - record: version:fastpath_copied_to_sockets:rate5m
        expr: |
          sum by (service_name, namespace, workload, version)
            (version_class:fastpath_bytes:rate5m{route=~".+_to_socket", class!="fast"})
      - record: previous_version:fastpath_fast_to_sockets:avg2d
        expr: |
          avg_over_time(version:fastpath_fast_to_sockets:rate5m[2d])
          and on (service_name, namespace, workload, version)
            (previous_version:fastpath_fast_per_relayed:ratio_rate2d >= 0.5)

      - alert: FastpathVersionDisplaced
        expr: |
          (
            version:fastpath_copied_to_sockets:rate5m >= 1e5
            and on (service_name, namespace, workload, version)
            topk by (service_name, namespace, workload)
              (1, version:fastpath_first_start_time_seconds:top2) > time() - 24 * 3600
            and version:fastpath_copied_to_sockets:rate5m >= 4 * version:fastpath_fast_to_sockets:rate5m
            and on (service_name, namespace, workload, version) (
              version:fastpath_fast_to_sockets:rate5m
              <= on (service_name, namespace, workload) group_left ()
                0.2 * previous_version:fastpath_fast_to_sockets:avg2d
            )
          )
          >= on (service_name, namespace, workload) group_left () (
            0.5 * previous_version:fastpath_fast_to_sockets:avg2d
            + avg_over_time(version:fastpath_copied_to_sockets:rate5m[2d])
          )
          unless on (service_name, namespace, workload, version)
            ALERTS{alertname="FastpathVersionRegressed"}
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: >-
            {{ $labels.service_name }}{{ with $labels.workload }} ({{ . }}){{ end }}
            {{ $labels.version }} copies {{ $value | humanize1024 }}B a
            second to its sockets, in place of what the version before it sent fast.

  - name: fastpath-health
    rules:
      - alert: FastpathMonitorDown
        expr: up{job="fastpath"} == 0 or fastpath_healthy == 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: fastpath on {{ $labels.instance }} gives no readings; run `fastpath doctor` there.

      - alert: FastpathMonitorBlind
        expr: max_over_time(fastpath_blind[2m]) > 0
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: fastpath on {{ $labels.instance }} may be missing regressions; see `fastpath status`.

      # Not every cause: a lost stack sample or a trimmed history leaves the counts whole.
      - alert: FastpathDroppingCounts
        expr: |
          increase(fastpath_dropped_total{
            cause=~"(processes|tallies|fills|scope|services|alerts)_full|missed_calls"
          }[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: fastpath on {{ $labels.instance }} keeps dropping counts ({{ $labels.cause }}).

      - alert: FastpathDatabaseFailing
        expr: fastpath_database_failing == 1
        for: 5m
        labels:
          severity: warning
        annotations:
          summary: fastpath on {{ $labels.instance }} cannot write its database; check the disk.

      - alert: FastpathNotificationsStuck
        expr: |
          fastpath_notifications_waiting > 0
          unless increase(fastpath_notifications_delivered_total[5m]) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: fastpath on {{ $labels.instance }} cannot deliver to {{ $labels.receiver }}.

      - alert: FastpathNotificationsLost
        expr: increase(fastpath_dropped_total{cause="undelivered_alerts"}[30m]) > 0
        labels:
          severity: warning
        annotations:
          summary: fastpath on {{ $labels.instance }} gave up on an alert; see its log.
