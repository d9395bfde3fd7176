rule_files: [../docs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: 'botgate_search_refusals_total{action="deny"}', values: 0x74 1x10}
      - {series: 'botgate_search_refusals_total{action="throttle"}', values: 0+9x90}
      - {series: 'botgate_search_doubt_total{cause="dns_error"}', values: 0x29 1+1x60}
      - {series: 'botgate_search_slowed_seconds{bot="googlebot",host="a"}', values: 3000+60x90}
      - {series: 'botgate_list_current{list="bingbot"}', values: 1x9 0x80}
      - {series: 'botgate_protecting{site="a"}', values: 0x69 1x20}
      - {series: 'botgate_geo_loaded{database="1"}', values: 1x9 0x80}
      - {series: botgate_store_up, values: 1x59 0x30}
      - {series: 'botgate_refusal_filter_ratio{crawlers="verified"}', values: 0x69 0.9x20}
      - {series: botgate_robots_problems, values: 0x29 1x60}
      - {series: 'botgate_checks_total{instance="idle",result="passed"}', values: 0+1x40 40x50}
      - {series: 'botgate_checks_total{instance="dead",result="passed"}', values: 0+1x60}
      - {series: 'botgate_checks_total{instance="busy",result="passed"}', values: 0+1x90}
    promql_expr_test:
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 20m
        exp_samples: []
      - expr: count(ALERTS{alertstate="firing"})
        eval_time: 80m
        exp_samples: [{labels: "{}", value: 11}]
