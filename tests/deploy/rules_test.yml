# For `promtool test rules`. Time starts at 0.
rule_files: [../../deploy/prometheus/rules.yml]
evaluation_interval: 1m

tests:
  - name: an incident that no scrape saw open fires once, for five minutes, and outlasts a restart
    interval: 1m
    input_series:
      - series: streamattn_incident_opened_timestamp_seconds{job="streamattn", instance="a", stream="oven", cause="range"}
        values: _x10 590 stale _ 590x10
      - series: streamattn_alerts_total{job="streamattn", instance="a", cause="range"}
        values: 0x9 1 stale _ 0x10
    alert_rule_test:
      - { eval_time: 9m, alertname: StreamattnIncident, exp_alerts: [] }
      - eval_time: 10m
        alertname: StreamattnIncident
        exp_alerts: &oven
          - exp_labels: { job: streamattn, stream: oven, cause: range, severity: warning }
            exp_annotations: { summary: oven has had a range incident. }
      - { eval_time: 12m, alertname: StreamattnIncident, exp_alerts: *oven }
      - { eval_time: 14m, alertname: StreamattnIncident, exp_alerts: *oven }
      - { eval_time: 15m, alertname: StreamattnIncident, exp_alerts: [] }

  - name: a long incident stays one alert when its stream moves to another worker
    interval: 1m
    input_series:
      - series: streamattn_incident_open{job="streamattn", instance="a", stream="oven", cause="range"}
        values: 1x20 stale
      - series: streamattn_incident_open{job="streamattn", instance="b", stream="oven", cause="range"}
        values: _x23 1x7 stale
    alert_rule_test:
      - { eval_time: 22m, alertname: StreamattnIncident, exp_alerts: *oven }
      - { eval_time: 24m, alertname: StreamattnIncident, exp_alerts: *oven }
      - { eval_time: 36m, alertname: StreamattnIncident, exp_alerts: [] }

  - name: the counter covers a stream without metrics, and attention is no incident
    interval: 1m
    input_series:
      - series: streamattn_alerts_total{job="streamattn", cause="stuck"}
        values: 0x4 1x10
      - series: streamattn_alerts_total{job="streamattn", cause="attention"}
        values: 0+1x14
    alert_rule_test:
      - eval_time: 5m
        alertname: StreamattnIncident
        exp_alerts:
          - exp_labels: { job: streamattn, cause: stuck, severity: warning }
            exp_annotations: { summary: A stream without metrics has had a stuck incident. }
      - { eval_time: 10m, alertname: StreamattnIncident, exp_alerts: [] }

  - name: a sensor that stays silent fires, and one that is slow to reconnect doesn't
    interval: 1m
    input_series:
      - series: streamattn_incident_open{job="streamattn", stream="dead", cause="silent"}
        values: 1x10
      - series: streamattn_incident_open{job="streamattn", stream="slow", cause="silent"}
        values: 1 1 stale
      - series: streamattn_incident_opened_timestamp_seconds{job="streamattn", stream="slow", cause="silent"}
        values: 0x10
      - series: streamattn_alerts_total{job="streamattn", cause="silent"}
        values: 0 2x9
      - { series: 'up{job="streamattn"}', values: 1x10 }
    promql_expr_test:
      - expr: &ever_fired count by (alertname, stream) (last_over_time(ALERTS{alertstate="firing"}[1h]))
        eval_time: 10m
        exp_samples: [{ labels: '{alertname="StreamattnSensorSilent", stream="dead"}', value: 1 }]

  - name: many silent sensors are one alert
    interval: 1m
    input_series:
      - { series: 'streamattn_incident_open{job="streamattn", stream="1", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="2", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="3", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="4", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="5", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="6", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="7", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="8", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="9", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="10", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="11", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="12", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="13", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="14", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="15", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="16", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="17", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="18", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="19", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="20", cause="silent"}', values: 1x5 }
      - { series: 'streamattn_incident_open{job="streamattn", stream="21", cause="silent"}', values: 1x5 }
    alert_rule_test:
      - { eval_time: 5m, alertname: StreamattnSensorSilent, exp_alerts: [] }
      - eval_time: 5m
        alertname: StreamattnManySensorsSilent
        exp_alerts:
          - exp_labels: { job: streamattn, severity: critical }
            exp_annotations: { summary: 21 streams have gone silent. Check what their devices share. }

  - name: a lost broker is one alert, however many processes lose it
    interval: 1m
    input_series:
      - { series: 'up{job="streamattn", instance="a"}', values: 1x30 }
      - { series: 'streamattn_broker_connected{job="streamattn", instance="a"}', values: 1 0x29 }
      - { series: 'streamattn_broker_connected{job="streamattn", instance="b"}', values: 1 0x29 }
      - { series: 'streamattn_backlog_events{job="streamattn", instance="a"}', values: 0 20000x29 }
      - { series: 'streamattn_last_seen_timestamp_seconds{job="streamattn", stream="oven"}', values: 0x30 }
    promql_expr_test:
      - expr: *ever_fired
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="StreamattnBrokerLost"}', value: 1 }]

  - name: restarts of the broker and the service, and the repeats after them, are no alert
    interval: 1m
    input_series:
      - { series: 'up{job="streamattn"}', values: 1 1 1 1 0 1x5 }
      - { series: 'streamattn_broker_connected{job="streamattn"}', values: 1 0 0 1 stale 0 1x4 }
      - { series: 'streamattn_messages_rejected_total{job="streamattn", reason="repeat"}', values: 0+5x10 }
      - { series: 'streamattn_sequence_gaps_total{job="streamattn"}', values: 7 7 7 7 stale 0x5 }
    promql_expr_test:
      - { expr: *ever_fired, eval_time: 10m, exp_samples: [] }

  - name: lost NATS is not taken for a failing disk
    interval: 1m
    input_series:
      - { series: 'up{job="streamattn", instance="a"}', values: 1x30 }
      - { series: 'streamattn_nats_connected{job="streamattn", instance="a"}', values: 1 0x29 }
      - { series: 'streamattn_state_writable{job="streamattn", instance="a"}', values: 1 0x29 }
    promql_expr_test:
      - expr: *ever_fired
        eval_time: 30m
        exp_samples: [{ labels: '{alertname="StreamattnNatsLost"}', value: 1 }]

  - name: a failing disk explains its backlog, and a backlog that outlasts it is overload
    interval: 1m
    input_series:
      - { series: 'up{job="streamattn"}', values: 1x40 }
      - { series: 'streamattn_state_writable{job="streamattn"}', values: 1 0x19 1x20 }
      - { series: 'streamattn_backlog_events{job="streamattn"}', values: 0 20000x39 }
    promql_expr_test:
      - expr: *ever_fired
        eval_time: 20m
        exp_samples: [{ labels: '{alertname="StreamattnStateUnwritable"}', value: 1 }]
      - expr: &firing count by (alertname, reason) (ALERTS{alertstate="firing"})
        eval_time: 35m
        exp_samples: [{ labels: '{alertname="StreamattnBehind"}', value: 1 }]

  - name: damage that was found before the first scrape fires for an hour
    interval: 1m
    input_series:
      - { series: 'up{job="streamattn"}', values: 1x70 }
      - { series: 'process_start_time_seconds{job="streamattn"}', values: 0x70 }
      - { series: 'streamattn_snapshots_damaged_total{job="streamattn"}', values: 1x70 }
    promql_expr_test:
      - expr: *firing
        eval_time: 1m
        exp_samples: [{ labels: '{alertname="StreamattnSnapshotDamaged"}', value: 1 }]
      - { expr: *firing, eval_time: 65m, exp_samples: [] }

  - name: rejections, gaps and refusals fire, and end by themselves
    interval: 1m
    input_series:
      - { series: 'up{job="streamattn"}', values: 1x20 }
      - { series: 'streamattn_messages_rejected_total{job="streamattn", reason="malformed"}', values: 0 1x19 }
      - { series: 'streamattn_messages_rejected_total{job="streamattn", reason="conflict"}', values: 0x20 }
      - { series: 'streamattn_sequence_gaps_total{job="streamattn"}', values: 0 3x19 }
      - { series: 'streamattn_publishes_refused_total{job="streamattn"}', values: 0 1x19 }
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="StreamattnMessagesRejected", reason="malformed"}', value: 1 }
          - { labels: '{alertname="StreamattnSequenceGaps"}', value: 1 }
          - { labels: '{alertname="StreamattnPublishesRefused"}', value: 1 }
      - { expr: *firing, eval_time: 15m, exp_samples: [] }

  - name: a service that doesn't answer, or has vanished from discovery, is down
    interval: 1m
    input_series:
      - { series: 'up{job="streamattn"}', values: 1 0x4 1x4 stale }
    promql_expr_test:
      - expr: *firing
        eval_time: 4m
        exp_samples: &down [{ labels: '{alertname="StreamattnDown"}', value: 1 }]
      - { expr: *firing, eval_time: 8m, exp_samples: [] }
      - { expr: *firing, eval_time: 15m, exp_samples: *down }
