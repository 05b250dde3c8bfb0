# In each test, instance a has the trouble and the others come close to it.
rule_files: [alerts.yaml]
tests:
  - name: a dump that keeps failing, not one that recovers
    interval: 1m
    input_series:
      - {series: 'nexcached_dump_failing{instance="a"}', values: 1x15}
      - {series: 'nexcached_dump_failing{instance="b"}', values: 0x5 1x4 0x5}
    alert_rule_test:
      - {alertname: NexcachedDumpFailing, eval_time: 9m}
      - alertname: NexcachedDumpFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: a can't write its dump, so a restart would lose entries. The cause is in its log.

  - name: a loader that fails often, not one that fails seldom or is idle
    interval: 1m
    input_series:
      - {series: 'nexcached_loads_total{instance="a"}', values: 0+100x15}
      - {series: 'nexcached_load_errors_total{instance="a"}', values: 0+25x15}
      - {series: 'nexcached_loads_total{instance="b"}', values: 0+100x15}
      - {series: 'nexcached_load_errors_total{instance="b"}', values: 0+5x15}
      - {series: 'nexcached_loads_total{instance="c"}', values: 7x15}
      - {series: 'nexcached_load_errors_total{instance="c"}', values: 7x15}
    alert_rule_test:
      - alertname: NexcachedLoaderFailing
        eval_time: 10m
        exp_alerts:
          - exp_labels: {instance: a, severity: warning}
            exp_annotations:
              summary: 25% of the loads of a fail.

  - name: steady refusals, not one burst
    interval: 1m
    input_series:
      - {series: 'nexcached_refusals_total{instance="a",reason="memory"}', values: 0+3x15}
      - {series: 'nexcached_refusals_total{instance="b",reason="memory"}', values: 0x11 500x3}
    alert_rule_test:
      - alertname: NexcachedRefusing
        eval_time: 15m
        exp_alerts:
          - exp_labels: {instance: a, reason: memory, severity: warning}
            exp_annotations:
              summary: a keeps answering 503 for want of memory.

  - name: a cache that would gain from room, not one that gains little or has gone quiet
    interval: 1m
    input_series:
      - {series: 'nexcached_sizing_hit_ratio{instance="a",factor="1"}', values: 0.5x70}
      - {series: 'nexcached_sizing_hit_ratio{instance="a",factor="2"}', values: 0.75x70}
      - {series: 'nexcached_evictions_total{instance="a"}', values: 0+100x70}
      - {series: 'nexcached_sizing_hit_ratio{instance="b",factor="1"}', values: 0.5x70}
      - {series: 'nexcached_sizing_hit_ratio{instance="b",factor="2"}', values: 0.55x70}
      - {series: 'nexcached_evictions_total{instance="b"}', values: 0+100x70}
      - {series: 'nexcached_sizing_hit_ratio{instance="c",factor="1"}', values: 0.5x70}
      - {series: 'nexcached_sizing_hit_ratio{instance="c",factor="2"}', values: 0.75x70}
      - {series: 'nexcached_evictions_total{instance="c"}', values: 100x70}
    alert_rule_test:
      - alertname: NexcachedTooSmall
        eval_time: 70m
        exp_alerts:
          - exp_labels: {instance: a, severity: info}
            exp_annotations:
              summary: With twice the room, a further 25% of the reads of a would hit.

  - name: an outage of Valkey, not a failover
    interval: 1m
    input_series:
      - {series: 'nexcached_fleet_reachable{instance="a"}', values: 1 0 0}
      - {series: 'nexcached_fleet_reachable{instance="b"}', values: 1 1 0}
    alert_rule_test:
      - alertname: NexcachedFleetUnreachable
        eval_time: 2m
        exp_alerts:
          - exp_labels: {instance: a, severity: critical}
            exp_annotations:
              summary: "a can't reach Valkey: writes are refused, and reads go to the loader."
