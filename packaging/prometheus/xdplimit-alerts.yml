groups:
  - name: xdplimit
    rules:
      - alert: XdplimitServeDown
        expr: up{job="xdplimit"} == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "'xdplimit serve' does not answer. Packets are still limited; requests are not."

      - alert: XdplimitNotLoaded
        expr: xdplimit_loaded == 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Nothing is being limited. Run 'xdplimit status'."

      - alert: XdplimitInterfaceLost
        expr: xdplimit_interface_attached == 0 unless xdplimit_interface_shadowed == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.interface }} is absent, or is not limited. Run 'xdplimit status'."

      - alert: XdplimitInterfaceShadowed
        expr: xdplimit_interface_shadowed == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Another TC program on {{ $labels.interface }} runs before the limiter. Attach it again."

      - alert: XdplimitFlood
        expr: sum without (reason) (rate(xdplimit_dropped_packets_total[2m])) > 10000
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Over 10,000 packets a second are being dropped. Run 'xdplimit top'."

      - alert: XdplimitFloodPulse
        expr: >
          increase(xdplimit_flood_seconds_total[5m]) > 0
          and sum without (reason) (increase(xdplimit_dropped_packets_total[5m])) > 10000
        labels: {severity: warning}
        annotations:
          summary: "A flood was dropped in the last 5 minutes, however briefly. Run 'xdplimit floods'."

      - alert: XdplimitRegularsHurt
        expr: >
          sum without (outcome) (increase(xdplimit_regular_packets_total{outcome="dropped"}[2m]))
          > 50 + sum without (outcome) (increase(xdplimit_regular_packets_total{outcome="passed"}[2m])) / 1000
        labels: {severity: critical}
        annotations:
          summary: "Regulars lose packets to a total, a guard or an automatic rule. Run 'xdplimit status'."

      - alert: XdplimitNotifyFailing
        expr: increase(xdplimit_notifications_failed_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The program that 'notify' names has failed. Look at the daemon's log."

      - alert: XdplimitDropping
        expr: xdplimit_dropping == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "The {{ $labels.kind }} {{ $labels.name }} is dropping. Run 'xdplimit top --by proto,port,verdict'."

      - alert: XdplimitAutomaticRules
        expr: xdplimit_automatic_rules > 0
        labels: {severity: warning}
        annotations:
          summary: "Automatic rules hold a flood. Run 'xdplimit show'."

      - alert: XdplimitNewcomersHeld
        expr: rate(xdplimit_dropped_packets_total{reason="newcomers"}[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "New sources come faster than the guard allows, so new clients must retry."

      - alert: XdplimitTableForgetting
        expr: xdplimit_table_remembered_seconds < 60
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: "The table {{ $labels.table }} forgets idle clients within a minute. Run 'xdplimit resize'."

      - alert: XdplimitBlindToReplies
        expr: xdplimit_interface_sees_egress == 0 and xdplimit_interface_attached == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "Replies on {{ $labels.interface }} count like other packets. Attach it again."

      - alert: XdplimitRuleForgetting
        expr: xdplimit_rule_forgetting == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "A full table costs the rule {{ $labels.rule }} its {{ $labels.what }}. Run 'xdplimit status'."

      - alert: XdplimitFilesMissing
        expr: xdplimit_missing_files > 0
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The policy lacks a list or key file. Run 'xdplimit status'."

      - alert: XdplimitPolicyFallback
        expr: xdplimit_policy_fallback == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "The policy file is bad, so the last good one holds. Run 'xdplimit status'."

      - alert: XdplimitBansMissed
        expr: increase(xdplimit_bans_missed_total[10m]) > 0
        labels: {severity: warning}
        annotations:
          summary: "The table of bans is full. Shorten the bans."

      - alert: XdplimitBadChecks
        expr: rate(xdplimit_bad_checks_total[2m]) > 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: "A web server calls /check without a valid X-Real-IP."

      - alert: XdplimitCallerRefused
        expr: rate(xdplimit_refused_callers_total[2m]) > 0
        for: 5m
        labels: {severity: critical}
        annotations:
          summary: "The daemon refuses a local user. If that is nginx, requests go unchecked. Look at the daemon's log."

      - alert: XdplimitRedisLost
        expr: xdplimit_shared_rules_in_step == 0
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: "This host enforces shared rules alone. Run 'xdplimit status'."

      - alert: XdplimitQuotasNotStored
        expr: xdplimit_quota_store_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "A reboot would reset spent quotas. Look at the disk and the daemon's log."

      - alert: XdplimitUsageNotStored
        expr: xdplimit_usage_store_failing == 1
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: "Usage records cannot be written. Look at the disk and the daemon's log."
