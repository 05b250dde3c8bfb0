groups:
  - name: nexcached
    rules:
      - alert: NexcachedDumpFailing
        expr: nexcached_dump_failing == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} can't write its dump, so a restart would lose entries. The cause is in its log."

      - alert: NexcachedLoaderFailing
        expr: rate(nexcached_load_errors_total[5m]) / rate(nexcached_loads_total[5m]) > 0.1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "{{ $value | humanizePercentage }} of the loads of {{ $labels.instance }} fail."

      - alert: NexcachedRefusing
        expr: rate(nexcached_refusals_total[5m]) > 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.instance }} keeps answering 503 for want of {{ $labels.reason }}."

      - alert: NexcachedTooSmall
        expr: |
          nexcached_sizing_hit_ratio{factor="2"} - ignoring (factor) nexcached_sizing_hit_ratio{factor="1"} > 0.1
          and rate(nexcached_evictions_total[15m]) > 0
        for: 1h
        labels: {severity: info}
        annotations:
          summary: "With twice the room, a further {{ $value | humanizePercentage }} of the reads of {{ $labels.instance }} would hit."

      - alert: NexcachedFleetUnreachable
        expr: nexcached_fleet_reachable == 0
        for: 1m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.instance }} can't reach Valkey: writes are refused, and reads go to the loader."
