# A service is compared across hosts by name and route, and in Kubernetes by its workload too.
# Its id holds a UID, which may differ.
# Ports are compared one by one, since a host that serves more TLS copies more and is healthy.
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
      - record: instance_port_class:fastpath_weight:rate5m
        expr: |
          (
            rate(fastpath_bytes_total{route!="", class="fast"}[5m])
            or label_replace(rate(fastpath_copied_weight_bytes_total[5m]), "class", "copied", "", "")
          )
          * on (job, instance, service_id) group_left (host, namespace, workload)
            instance_service:fastpath_place:info

      - record: host_port:fastpath_fast_bytes:rate5m
        expr: |
          sum by (service_name, namespace, workload, route, host, port)
            (instance_port_class:fastpath_weight:rate5m{class="fast"})
      - record: host_port:fastpath_relayed_bytes:rate5m
        expr: |
          sum by (service_name, namespace, workload, route, host, port)
            (instance_port_class:fastpath_weight:rate5m)
      - record: host:fastpath_fast_bytes:rate5m
        expr: sum without (port) (host_port:fastpath_fast_bytes:rate5m)
      - record: host:fastpath_relayed_bytes:rate5m
        expr: sum without (port) (host_port:fastpath_relayed_bytes:rate5m)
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

      # What is accepted on one host holds for every host that runs the same version.
      - record: version_port:fastpath_accepted:ratio
        expr: |
          min by (service_name, namespace, workload, route, port, version) (
            fastpath_accepted_ratio
            * on (job, instance, service_id) group_left (version, namespace, workload)
              instance_version:fastpath_deployment:info
          )
      - record: host_port:fastpath_accepted:ratio
        expr: |
          min by (service_name, namespace, workload, route, host, port) (
            fastpath_accepted_ratio
            * on (job, instance, service_id) group_left (host, namespace, workload)
              instance_service:fastpath_place:info
            or
            0 * instance_port_class:fastpath_weight:rate5m{class="fast"}
            * on (job, instance, service_id) group_left (version)
              instance_version:fastpath_deployment:info
            + on (service_name, namespace, workload, route, port, version) group_left ()
              version_port:fastpath_accepted:ratio
          )
      - record: service_port:fastpath_tls_in_user_space:info
        expr: |
          group by (service_name, namespace, workload, port) (
            fastpath_tls_info{mode!="kernel"}
            * on (job, instance, service_id) group_left (namespace, workload)
              instance_service:fastpath_place:info
          )

      # For each host, the ratio of all the others: a busy canary must not lower its own bar.
      - record: peers:fastpath_fast_per_relayed:ratio_rate5m
        expr: |
          (service:fastpath_fast_bytes:rate5m
            - ignoring (host) group_right () host:fastpath_fast_bytes:rate5m)
          /
          ((service:fastpath_relayed_bytes:rate5m
            - ignoring (host) group_right () host:fastpath_relayed_bytes:rate5m) >= 1e5)

      # A port that no peer uses is held to their ratio on all ports, unless it encrypts.
      - record: peers_port:fastpath_fast_per_relayed:ratio_rate5m
        expr: |
          (sum without (host) (host_port:fastpath_fast_bytes:rate5m)
            - ignoring (host) group_right () host_port:fastpath_fast_bytes:rate5m)
          /
          ((sum without (host) (host_port:fastpath_relayed_bytes:rate5m)
            - ignoring (host) group_right () host_port:fastpath_relayed_bytes:rate5m) >= 1e3)
          and ignoring (port) peers:fastpath_fast_per_relayed:ratio_rate5m
          or
          0 * host_port:fastpath_relayed_bytes:rate5m
          + ignoring (port) group_left () peers:fastpath_fast_per_relayed:ratio_rate5m
          unless ignoring (host, route) service_port:fastpath_tls_in_user_space:info

      # Only the ports that are expected to be mostly fast are judged, each by its weight here.
      - record: host_port:fastpath_expected:ratio
        expr: |
          (
            host_port:fastpath_accepted:ratio < peers_port:fastpath_fast_per_relayed:ratio_rate5m
            or peers_port:fastpath_fast_per_relayed:ratio_rate5m
          ) >= 0.5
      - record: host:fastpath_judged_bytes:rate5m
        expr: |
          sum without (port)
            (host_port:fastpath_relayed_bytes:rate5m and host_port:fastpath_expected:ratio) >= 1e5
      - record: host:fastpath_expected_per_judged:ratio_rate5m
        expr: |
          sum without (port)
            (host_port:fastpath_relayed_bytes:rate5m * host_port:fastpath_expected:ratio)
          / host:fastpath_judged_bytes:rate5m
      - record: host:fastpath_fast_per_judged:ratio_rate5m
        expr: |
          sum without (port)
            (host_port:fastpath_fast_bytes:rate5m and host_port:fastpath_expected:ratio)
          / host:fastpath_judged_bytes:rate5m

      # Where nothing else copies, a new copier shows at 5%; otherwise it takes a fifth.
      - record: host_behind:fastpath_fast_per_judged:ratio_rate5m
        expr: |
          host:fastpath_fast_per_judged:ratio_rate5m
          <= (
            (host:fastpath_expected_per_judged:ratio_rate5m >= 0.999) - 0.04
            or host:fastpath_expected_per_judged:ratio_rate5m - 0.2
          )
      - record: good_version:fastpath_fast_bytes:rate5m
        expr: |
          sum by (service_name, namespace, workload, route, version) (
            instance_port_class:fastpath_weight:rate5m{class="fast"}
            * on (job, instance, service_id) group_left (version)
              instance_version:fastpath_deployment:info
            unless on (service_name, namespace, workload, route, host)
              host_behind:fastpath_fast_per_judged:ratio_rate5m
          )

      # Not just after a deployment, or it would go on firing for minutes after a rollback.
      - alert: FastpathCanaryBehindPeers
        expr: |
          host_behind:fastpath_fast_per_judged:ratio_rate5m
          unless on (service_name, namespace, workload, host) (
            (fastpath_deployment_start_time_seconds > time() - 5 * 60)
            * on (job, instance, service_id) group_left (host, namespace, workload)
              instance_service:fastpath_place:info
          )
        for: 5m
        labels:
          severity: warning
        # Queried, and not labels: a label that changes would start the alert's wait again.
        annotations:
          summary: >-
            {{ $labels.service_name }}{{ with $labels.workload }} ({{ . }}){{ end }}
            on {{ $labels.host }} moves
            {{ $value | humanizePercentage }} of its bytes on the fast path, well below its peers.
            {{- range printf `topk(1, good_version:fastpath_fast_bytes:rate5m{service_name=%q,
            workload=%q, route=%q})` $labels.service_name $labels.workload $labels.route | query }}
            The last good version, which they run, is {{ .Labels.version }}.{{ end }}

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
      - record: version_port_class:fastpath_weight:rate5m
        expr: |
          sum by (service_name, namespace, workload, route, port, version, class) (
            instance_port_class:fastpath_weight:rate5m
            * on (job, instance, service_id) group_left (version)
            sgn(instance_version:fastpath_deployment_start_time_seconds:settled)
          )
      - record: version_port:fastpath_fast_bytes:rate5m
        expr: sum without (class) (version_port_class:fastpath_weight:rate5m{class="fast"})
      - record: version_port:fastpath_relayed_bytes:rate5m
        expr: sum without (class) (version_port_class:fastpath_weight:rate5m)
      - record: version:fastpath_fast_bytes:rate5m
        expr: sum without (port) (version_port:fastpath_fast_bytes:rate5m)
      - record: version:fastpath_relayed_bytes:rate5m
        expr: sum without (port) (version_port:fastpath_relayed_bytes:rate5m) >= 1e5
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
      - record: previous_version_port:fastpath_fast_per_relayed:ratio_rate2d
        expr: |
          sum without (version) (
            sum_over_time(version_port:fastpath_fast_bytes:rate5m[2d])
            / (sum_over_time(version_port:fastpath_relayed_bytes:rate5m[2d]) > 0)
            and ignoring (port) previous_version:fastpath_fast_per_relayed:ratio_rate2d
          )

      # The newest version, for a day, is judged as a host is, with its predecessor as the peers.
      - record: new_version_port:fastpath_relayed_bytes:rate5m
        expr: |
          version_port:fastpath_relayed_bytes:rate5m
          and on (service_name, namespace, workload, version)
          topk by (service_name, namespace, workload)
            (1, version:fastpath_first_start_time_seconds:top2) > time() - 24 * 3600
      - record: new_version_port:fastpath_inherited:ratio
        expr: |
          0 * new_version_port:fastpath_relayed_bytes:rate5m
          + ignoring (version) group_left ()
            previous_version_port:fastpath_fast_per_relayed:ratio_rate2d
          or
          0 * new_version_port:fastpath_relayed_bytes:rate5m
          + ignoring (version, port) group_left ()
            previous_version:fastpath_fast_per_relayed:ratio_rate2d
          unless ignoring (version, route) service_port:fastpath_tls_in_user_space:info
      - record: version_port:fastpath_expected:ratio
        expr: |
          (
            version_port:fastpath_accepted:ratio < new_version_port:fastpath_inherited:ratio
            or new_version_port:fastpath_inherited:ratio
          ) >= 0.5
      - record: version:fastpath_judged_bytes:rate5m
        expr: |
          sum without (port)
            (version_port:fastpath_relayed_bytes:rate5m and version_port:fastpath_expected:ratio)
          >= 1e5
      - record: version:fastpath_expected_per_judged:ratio_rate5m
        expr: |
          sum without (port)
            (version_port:fastpath_relayed_bytes:rate5m * version_port:fastpath_expected:ratio)
          / version:fastpath_judged_bytes:rate5m

      - alert: FastpathVersionRegressed
        expr: |
          sum without (port)
            (version_port:fastpath_fast_bytes:rate5m and version_port:fastpath_expected:ratio)
          / version:fastpath_judged_bytes:rate5m
          <= (
            (version:fastpath_expected_per_judged:ratio_rate5m >= 0.999) - 0.04
            or version:fastpath_expected_per_judged:ratio_rate5m - 0.2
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
            {{- $service := printf `service_name=%q, workload=%q` $labels.service_name $labels.workload }}
            {{- range printf `topk(1, instance_port_class:fastpath_weight:rate5m{class="copied", %s}
            and on (job, instance, service_id) instance_version:fastpath_deployment:info{version=%q})`
            $service $labels.version | query }} It copies most on {{ .Labels.host }}.{{ end }}
            {{- range printf `topk(1, previous_version:fastpath_fast_per_relayed:ratio_rate2d{%s})`
            $service | query }} The last good version is {{ .Labels.version }}.{{ end }}

      # Across routes, as when a cache turns into a proxy: all that goes to sockets, by version.
      # Copies count only at ports that the version before did not mostly copy on as well.
      - record: previous_version_port:fastpath_copies_anyway:info
        expr: |
          group without () (
            max without (route) (previous_version_port:fastpath_fast_per_relayed:ratio_rate2d) < 0.5
            or service_port:fastpath_tls_in_user_space:info
            unless ignoring (route) previous_version_port:fastpath_fast_per_relayed:ratio_rate2d
          )
      - record: version:fastpath_fast_to_sockets:rate5m
        expr: sum without (route) (version:fastpath_fast_bytes:rate5m{route=~".+_to_socket"})
      - record: version:fastpath_copied_to_sockets:rate5m
        expr: |
          sum without (route, port, class) (
            version_port_class:fastpath_weight:rate5m{route=~".+_to_socket", class="copied"}
            unless ignoring (route, class, version) previous_version_port:fastpath_copies_anyway:info
            unless ignoring (route, class) version_port:fastpath_accepted:ratio{route=~".+_to_socket"}
          )
      - record: previous_version:fastpath_fast_to_sockets:avg2d
        expr: |
          avg_over_time(version:fastpath_fast_to_sockets:rate5m[2d])
          and on (service_name, namespace, workload, version)
            (previous_version:fastpath_fast_per_relayed:ratio_rate2d >= 0.5)
      - record: previous_version:fastpath_copied_to_sockets:avg2d
        expr: |
          sum without (route, port, class) (
            avg_over_time(
              version_port_class:fastpath_weight:rate5m{route=~".+_to_socket", class="copied"}[2d]
            )
            unless ignoring (route, class, version) previous_version_port:fastpath_copies_anyway:info
          )
          and previous_version:fastpath_fast_to_sockets:avg2d

      - alert: FastpathVersionDisplaced
        expr: |
          (
            version:fastpath_copied_to_sockets:rate5m >= 1e5
            and ignoring (route, port) new_version_port:fastpath_relayed_bytes:rate5m
            and version:fastpath_copied_to_sockets:rate5m >= 4 * version:fastpath_fast_to_sockets:rate5m
            and on (service_name, namespace, workload, version) (
              version:fastpath_fast_to_sockets:rate5m
              <= on (service_name, namespace, workload) group_left ()
                0.2 * previous_version:fastpath_fast_to_sockets:avg2d
            )
          )
          >= on (service_name, namespace, workload) group_left () (
            0.5 * previous_version:fastpath_fast_to_sockets:avg2d
            + previous_version:fastpath_copied_to_sockets:avg2d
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
            {{- $service := printf `service_name=%q, workload=%q` $labels.service_name $labels.workload }}
            {{- range printf `topk(1, instance_port_class:fastpath_weight:rate5m{class="copied", %s}
            and on (job, instance, service_id) instance_version:fastpath_deployment:info{version=%q})`
            $service $labels.version | query }} It copies most on {{ .Labels.host }}.{{ end }}
            {{- range printf `topk(1, previous_version:fastpath_fast_per_relayed:ratio_rate2d{%s})`
            $service | query }} The last good version is {{ .Labels.version }}.{{ end }}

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
