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
