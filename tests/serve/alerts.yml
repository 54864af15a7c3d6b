# For "promtool test rules". Each alert must fire for the instance "ill", and not for "well".
rule_files:
  - ../../packaging/prometheus/xdplimit-alerts.yml

tests:
  - interval: 1m
    input_series:
      - {series: 'up{job="xdplimit",instance="ill"}', values: 1 0x20}
      - {series: 'up{job="xdplimit",instance="well"}', values: 1x21}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitServeDown
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning, job: xdplimit}
            exp_annotations:
              summary: "'xdplimit serve' does not answer. Packets are still limited; requests are not."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_loaded{instance="ill"}', values: 1 0x20}
      - {series: 'xdplimit_loaded{instance="well"}', values: 1x18 0 1 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitNotLoaded
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations:
              summary: "Nothing is being limited. Run 'xdplimit status'."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_interface_attached{interface="eth0",instance="ill"}', values: 1 0x20}
      - {series: 'xdplimit_interface_attached{interface="eth0",instance="well"}', values: 1x21}
      - {series: 'xdplimit_interface_attached{interface="eth1",instance="ill"}', values: 1 0x20}
      - {series: 'xdplimit_interface_shadowed{interface="eth0",instance="ill"}', values: 0x21}
      - {series: 'xdplimit_interface_shadowed{interface="eth0",instance="well"}', values: 0x21}
      - {series: 'xdplimit_interface_shadowed{interface="eth1",instance="ill"}', values: 0 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitInterfaceShadowed
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical, interface: eth1}
            exp_annotations:
              summary: "Another TC program on eth1 runs before the limiter. Attach it again."
      - eval_time: 20m
        alertname: XdplimitInterfaceLost
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical, interface: eth0}
            exp_annotations:
              summary: "eth0 is absent, or is not limited. Run 'xdplimit status'."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_dropped_packets_total{reason="limit",instance="ill"}', values: 0+660000x21}
      - {series: 'xdplimit_dropped_packets_total{reason="limit",instance="well"}', values: 0+540000x21}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitFlood
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: "Over 10,000 packets a second are being dropped. Run 'xdplimit top'."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_dropped_packets_total{reason="newcomers",instance="ill"}', values: 0+60x21}
      - {series: 'xdplimit_dropped_packets_total{reason="newcomers",instance="well"}', values: 500x21}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitNewcomersHeld
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning, reason: newcomers}
            exp_annotations:
              summary: "New sources come faster than the guard allows, so new clients must retry."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_table_remembered_seconds{table="sources",instance="ill"}', values: 30x21}
      - {series: 'xdplimit_table_remembered_seconds{table="sources",instance="well"}', values: 90x21}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitTableForgetting
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning, table: sources}
            exp_annotations:
              summary: "The table sources forgets idle clients within a minute. Run 'xdplimit resize'."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_bans_missed_total{instance="ill"}', values: 0x15 3x5}
      - {series: 'xdplimit_bans_missed_total{instance="well"}', values: 3x21}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitBansMissed
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: "The table of bans is full. Shorten the bans."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_bad_checks_total{instance="ill"}', values: 0+5x21}
      - {series: 'xdplimit_bad_checks_total{instance="well"}', values: 0x18 1 1 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitBadChecks
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: "A web server calls /check without a valid X-Real-IP."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_shared_rules_in_step{instance="ill"}', values: 1 0x20}
      - {series: 'xdplimit_shared_rules_in_step{instance="well"}', values: 1x21}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitRedisLost
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: "This host enforces shared rules alone. Run 'xdplimit status'."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_usage_store_failing{instance="ill"}', values: 0 1x20}
      - {series: 'xdplimit_usage_store_failing{instance="well"}', values: 0x21}
      - {series: 'xdplimit_quota_store_failing{instance="ill"}', values: 0 1x20}
      - {series: 'xdplimit_quota_store_failing{instance="well"}', values: 0x21}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitQuotasNotStored
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations:
              summary: "A reboot would reset spent quotas. Look at the disk and the daemon's log."
      - eval_time: 20m
        alertname: XdplimitUsageNotStored
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations:
              summary: "Usage records cannot be written. Look at the disk and the daemon's log."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_interface_sees_egress{interface="eth0",instance="ill"}', values: 1 0x20}
      - {series: 'xdplimit_interface_attached{interface="eth0",instance="ill"}', values: 1x21}
      - {series: 'xdplimit_interface_sees_egress{interface="eth0",instance="well"}', values: 1x21}
      - {series: 'xdplimit_interface_attached{interface="eth0",instance="well"}', values: 1x21}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitBlindToReplies
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning, interface: eth0}
            exp_annotations:
              summary: "Replies on eth0 count like other packets. Attach it again."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_rule_forgetting{rule="web",what="spending",instance="ill"}', values: 0 1x20}
      - {series: 'xdplimit_rule_forgetting{rule="web",what="spending",instance="well"}', values: 0x21}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitRuleForgetting
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning, rule: web, what: spending}
            exp_annotations:
              summary: "A full table costs the rule web its spending. Run 'xdplimit status'."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_policy_fallback{instance="ill"}', values: 1x21}
      - {series: 'xdplimit_policy_fallback{instance="well"}', values: 1 0x20}
      - {series: 'xdplimit_missing_files{instance="ill"}', values: 1x21}
      - {series: 'xdplimit_missing_files{instance="well"}', values: 1 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitPolicyFallback
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations:
              summary: "The policy file is bad, so the last good one holds. Run 'xdplimit status'."
      - eval_time: 20m
        alertname: XdplimitFilesMissing
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations:
              summary: "The policy lacks a list or key file. Run 'xdplimit status'."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_dropping{kind="guard",name="syn",instance="ill"}', values: 0 1x20}
      - {series: 'xdplimit_dropping{kind="guard",name="syn",instance="well"}', values: 0x18 1 1 1}
      - {series: 'xdplimit_automatic_rules{instance="ill"}', values: 0x19 2 2}
      - {series: 'xdplimit_automatic_rules{instance="well"}', values: 1 0x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitDropping
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning, kind: guard, name: syn}
            exp_annotations:
              summary: "The guard syn is dropping. Run 'xdplimit top --by proto,port,verdict'."
      - eval_time: 20m
        alertname: XdplimitAutomaticRules
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: "Automatic rules hold a flood. Run 'xdplimit show'."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_refused_callers_total{instance="ill"}', values: 0+5x20}
      - {series: 'xdplimit_refused_callers_total{instance="well"}', values: 0x18 1 1}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitCallerRefused
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations:
              summary: "The daemon refuses a local user. If that is nginx, requests go unchecked. Look at the daemon's log."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_flood_seconds_total{instance="ill"}', values: 0x18 2 2}
      - {series: 'xdplimit_dropped_packets_total{reason="limit",instance="ill"}', values: 0x18 40000 40000}
      - {series: 'xdplimit_flood_seconds_total{instance="well"}', values: 0x18 1 1}
      - {series: 'xdplimit_dropped_packets_total{reason="limit",instance="well"}', values: 0x18 600 600}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitFloodPulse
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: "A flood was dropped in the last 5 minutes, however briefly. Run 'xdplimit floods'."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_regular_packets_total{outcome="dropped",instance="ill"}', values: 0x19 400}
      - {series: 'xdplimit_regular_packets_total{outcome="passed",instance="ill"}', values: 0+60000x20}
      - {series: 'xdplimit_regular_packets_total{outcome="dropped",instance="well"}', values: 0+10x20}
      - {series: 'xdplimit_regular_packets_total{outcome="passed",instance="well"}', values: 0+60000x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitRegularsHurt
        exp_alerts:
          - exp_labels: {instance: ill, severity: critical}
            exp_annotations:
              summary: "Regulars lose packets to a total, a guard or an automatic rule. Run 'xdplimit status'."

  - interval: 1m
    input_series:
      - {series: 'xdplimit_notifications_failed_total{instance="ill"}', values: 0x18 1 1}
      - {series: 'xdplimit_notifications_failed_total{instance="well"}', values: 1x20}
    alert_rule_test:
      - eval_time: 20m
        alertname: XdplimitNotifyFailing
        exp_alerts:
          - exp_labels: {instance: ill, severity: warning}
            exp_annotations:
              summary: "The program that 'notify' names has failed. Look at the daemon's log."
