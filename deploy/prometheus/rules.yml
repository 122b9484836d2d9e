# One cause gives one alert. Faults are counted by job, not by process, and a rule stays quiet when another
# explains it. No rule works out silence from timestamps: only the service knows whether it was listening.
groups:
  - name: streamattn-streams
    rules:
      # A scrape can miss a short incident, so the time of its opening counts too. The last line covers
      # streams that have no series of their own.
      - alert: StreamattnIncident
        expr: |
          max by (job, stream, cause) (
            last_over_time(streamattn_incident_open{cause!="silent"}[5m])
            or time() - last_over_time(streamattn_incident_opened_timestamp_seconds{cause!="silent"}[5m]) < 300
          )
          or on (job, cause)
          sum by (job, cause) (increase(streamattn_alerts_total{cause!~"silent|attention"}[4m])) > 0
        labels: { severity: warning }
        annotations:
          summary: '{{ or $labels.stream "A stream without metrics" }} has had a {{ $labels.cause }} incident.'

      - record: stream:streamattn_silent:max
        expr: max by (job, stream) (last_over_time(streamattn_incident_open{cause="silent"}[1m]))

      # The wait lets devices reconnect after the broker has been away.
      - alert: StreamattnSensorSilent
        expr: stream:streamattn_silent:max unless on (job) count by (job) (stream:streamattn_silent:max) > 20
        for: 3m
        labels: { severity: warning }
        annotations:
          summary: "{{ $labels.stream }} has gone silent. Check the device's power and link."

      - alert: StreamattnManySensorsSilent
        expr: count by (job) (stream:streamattn_silent:max) > 20
        for: 3m
        labels: { severity: critical }
        annotations:
          summary: "{{ $value }} streams have gone silent. Check what their devices share."

  - name: streamattn-service
    rules:
      - alert: StreamattnDown
        expr: count by (job) (up{job="streamattn"} == 0) or absent(up{job="streamattn"})
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: streamattn doesn't answer scrapes.

      - alert: StreamattnBrokerLost
        expr: count by (job) (streamattn_broker_connected == 0)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: streamattn isn't connected to its MQTT broker. Its log says why.

      - alert: StreamattnNatsLost
        expr: count by (job) (streamattn_nats_connected == 0)
        for: 2m
        labels: { severity: critical }
        annotations:
          summary: streamattn isn't connected to NATS, so input waits in the broker.

      - alert: StreamattnStateUnwritable
        expr: count by (job) (streamattn_state_writable == 0 unless streamattn_nats_connected == 0)
        for: 1m
        labels: { severity: critical }
        annotations:
          summary: streamattn can't write its state, so input waits in the broker. Check the disk, or JetStream.

      # Damage is often found at the start, before any scrape has seen the counter at 0.
      - alert: StreamattnSnapshotDamaged
        expr: |
          count by (job) (
            increase(streamattn_snapshots_damaged_total[1h]) > 0
            or streamattn_snapshots_damaged_total > 0 and time() - process_start_time_seconds < 3600
          )
        labels: { severity: warning }
        annotations:
          summary: A damaged snapshot was set aside. The log names it. Check the disk.

      - alert: StreamattnBehind
        expr: |
          count by (job) (streamattn_backlog_events > 1000)
          unless on (job) (streamattn_broker_connected == 0 or streamattn_state_writable == 0)
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: Messages arrive faster than streamattn learns them. Add CPU or workers.

      # Senders repeat themselves after a reconnection, which does no harm.
      - alert: StreamattnMessagesRejected
        expr: sum by (job, reason) (increase(streamattn_messages_rejected_total{reason!="repeat"}[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Messages were rejected ({{ $labels.reason }}). The log names their topics.

      - alert: StreamattnSequenceGaps
        expr: sum by (job) (increase(streamattn_sequence_gaps_total[10m])) > 0
        labels: { severity: warning }
        annotations:
          summary: Messages were lost on their way in. Check the senders' QoS and the broker's queue limits.

      - alert: StreamattnPublishesRefused
        expr: sum by (job) (increase(streamattn_publishes_refused_total[10m])) > 0
        labels: { severity: critical }
        annotations:
          summary: The broker refused outputs, which may include alerts. Check its ACL and size limit.
