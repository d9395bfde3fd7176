groups:
  - name: botgate
    rules:
      - alert: BotgateSearchCrawlerRefused
        expr: increase(botgate_search_refusals_total{action="deny"}[15m]) > 0
        labels: {severity: critical}
        annotations:
          summary: A rule refused a verified search crawler. The decision log names it.

      - alert: BotgateSearchCrawlerInDoubt
        expr: increase(botgate_search_doubt_total[15m]) > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: "Possible search crawlers get 429 ({{ $labels.cause }}). Run caddy botgate doctor."

      - alert: BotgateSearchCrawlerSlowed
        expr: botgate_search_slowed_seconds > 2 * 3600
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.bot }} has been slowed on {{ $labels.host }} for over two hours."

      - alert: BotgateListStale
        expr: botgate_list_current == 0
        for: 1h
        labels: {severity: warning}
        annotations:
          summary: "The list {{ $labels.list }} is missing or over 48 hours old, so it catches no impostor."

      - alert: BotgateStoreDown
        expr: botgate_store_up == 0
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: This node cannot use the shared store, and keeps its own budgets.

      - alert: BotgateRefusalRecordsFull
        expr: botgate_refusal_filter_ratio > 0.8
        labels: {severity: warning}
        annotations:
          summary: Search crawlers are being refused millions of URLs, and soon cannot be slowed. Look for a crawl trap.

      - alert: BotgateIncident
        expr: botgate_protecting == 1
        for: 2m
        labels: {severity: warning}
        annotations:
          summary: A site is overloaded, and protect is holding back those who cause it. Run caddy botgate status.

      - alert: BotgateGeoMissing
        expr: botgate_geo_loaded == 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A geo database has not loaded, so rules by network are off. Run caddy botgate status.

      - alert: BotgateRobotsUnreadable
        expr: botgate_robots_problems > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: A site's robots.txt cannot be read, so it may not be enforced. Run caddy botgate status.

      # For botgate_forward_auth. The second half fires for a gate that has died within the last day.
      - alert: BotgateChecksStopped
        expr: >
          sum by (instance) (increase(botgate_checks_total{result=~"passed|answered"}[15m])) == 0
          or (count by (instance) (max_over_time(botgate_checks_total[1d])) unless count by (instance) (botgate_checks_total))
        for: 2m
        labels: {severity: critical}
        annotations:
          summary: The gate has stopped answering checks, so its proxy may be letting everything through.
