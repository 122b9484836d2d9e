"""The running service: MQTT, metrics and HTTP round the pipeline. The only owner of a clock."""
