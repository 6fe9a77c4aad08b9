groups:
  - name: sapwood
    rules:
      - alert: SapwoodNoBetterThanAConstant
        expr: >
          sapwood_live_score{score=~"log_loss|rmse"} >= sapwood_live_baseline
          and ignoring (score, state) sapwood_live_rows{state="scored"} >= 1000
        for: 30m
        annotations:
          summary: "By {{ $labels.score }}, the model does no better than a constant answer."

      - alert: SapwoodNotPublishing
        expr: sapwood_publishing{state=~"held|pinned"} == 1
        for: 5m
        annotations:
          summary: "The predictor is {{ $labels.state }}, so no change to the table is served."

      - alert: SapwoodDrift
        expr: sapwood_drift > 0.25 and ignoring (column) sapwood_drift_rows >= 500
        for: 30m
        annotations:
          summary: "Requests differ from the model's rows in {{ $labels.column }}."

      - alert: SapwoodPredictionsMoved
        expr: >
          abs(
            (rate(sapwood_prediction_sum[1h]) / rate(sapwood_prediction_count[1h]))
            / (rate(sapwood_prediction_sum[1h] offset 1d) / rate(sapwood_prediction_count[1h] offset 1d))
            - 1
          ) > 0.5 and increase(sapwood_prediction_count[1h]) >= 1000
        for: 30m
        annotations:
          summary: The mean prediction is far from what it was a day ago.

      - alert: SapwoodStale
        expr: sapwood_model_age_seconds > 3600 and ignoring (state) sapwood_publishing{state="live"} == 1
        for: 5m
        annotations:
          summary: The served file is over an hour old. Is the follower running, and does the file load?

      - alert: SapwoodErrors
        expr: >
          rate(sapwood_errors_total[10m])
          / sum without (route, status) (rate(sapwood_requests_total[10m])) > 0.05
        for: 10m
        annotations:
          summary: Over 5% of the requests are refused or fail.
