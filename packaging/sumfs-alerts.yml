# Prometheus alert rules for the metrics of `sumfs health --prometheus`. Name this file under
# rule_files in prometheus.yml. The times suit a nightly scrub: copy the file to change them.
groups:
  - name: sumfs
    rules:
      - alert: SumfsDamagedFiles
        expr: sumfs_damaged_files > 0
        labels:
          severity: critical
        annotations:
          summary: "Damaged files in {{ $labels.path }}: {{ $value }}"
          description: sumfs health lists them. Run sumfs repair with a copy, and check the disk.

      - alert: SumfsMissingFiles
        expr: sumfs_missing_files > 0
        labels:
          severity: critical
        annotations:
          summary: "Missing files in {{ $labels.path }}: {{ $value }}"
          description: sumfs health lists them. Run sumfs repair --missing, or sumfs accept.

      # By the time, since increase() of the counter misses healing before the first sample.
      - alert: SumfsHealed
        expr: sumfs_healed_total > 0 and time() - sumfs_last_healed_timestamp_seconds < 3 * 86400
        labels:
          severity: warning
        annotations:
          summary: "Damage in {{ $labels.path }} was healed within the last 3 days"
          description: Nothing is lost, but the disk may be failing. sumfs log names the files.

      - alert: SumfsScrubOverdue
        expr: time() - (sumfs_last_successful_scrub_timestamp_seconds > 0) > 3 * 86400
        labels:
          severity: warning
        annotations:
          summary: "No scrub of {{ $labels.path }} has succeeded for 3 days"
          description: Check that the timer runs, and read the errors of the last scrub.

      # A new volume gets two nights.
      - alert: SumfsNeverScrubbed
        expr: sumfs_last_successful_scrub_timestamp_seconds == 0
        for: 2d
        labels:
          severity: warning
        annotations:
          summary: "No scrub of {{ $labels.path }} has ever succeeded"
          description: Check that the timer runs, and read the errors of the last scrub.

      # Bounded scrubs can all succeed, and still take too long to come round.
      - alert: SumfsScrubFallsBehind
        expr: sum without (age) (sumfs_verified_bytes{age=~"365d|older"}) > 0
        labels:
          severity: warning
        annotations:
          summary: "Data in {{ $labels.path }} was last verified over 90 days ago"
          description: Give the scrub more time, or a higher rate.

      # Such as a new file that is too large to be recorded in one scrub's time.
      - alert: SumfsDataNeverVerified
        expr: sumfs_verified_bytes{age="never"} > 0
        for: 30d
        labels:
          severity: warning
        annotations:
          summary: "{{ $labels.path }} has held data that was never verified for 30 days"
          description: Run one scrub without a time bound, or give the nightly one more time.

      # The rules above have nothing to go by while one of the next two holds.
      - alert: SumfsCatalogueUnreadable
        expr: sumfs_up == 0
        labels:
          severity: critical
        annotations:
          summary: "The catalogue of {{ $labels.path }} cannot be read"
          description: The disk may be absent. sumfs health gives the cause.

      - alert: SumfsMetricsAbsent
        expr: absent(sumfs_up)
        for: 2d
        labels:
          severity: warning
        annotations:
          summary: No sumfs volume has had metrics for 2 days
          description: Check that the text file is written, and that the node exporter reads it.
