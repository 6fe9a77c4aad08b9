# For `promtool test rules`. Beside each series that should alert is one that should not.
rule_files: [../../docs/alerts.yml]
evaluation_interval: 5m
tests:
  - interval: 5m
    input_series:
      - {series: 'sapwood_live_score{instance="bad",score="log_loss"}', values: 0.3x12}
      - {series: 'sapwood_live_baseline{instance="bad",score="log_loss"}', values: 0.1x12}
      - {series: 'sapwood_live_rows{instance="bad",state="scored"}', values: 5000x12}
      - {series: 'sapwood_live_score{instance="good",score="log_loss"}', values: 0.08x12}
      - {series: 'sapwood_live_baseline{instance="good",score="log_loss"}', values: 0.1x12}
      - {series: 'sapwood_live_score{instance="good",score="roc_auc"}', values: 0.8x12}
      - {series: 'sapwood_live_baseline{instance="good",score="roc_auc"}', values: 0.5x12}
      - {series: 'sapwood_live_rows{instance="good",state="scored"}', values: 5000x12}
      - {series: 'sapwood_live_score{instance="young",score="rmse"}', values: 3x12}
      - {series: 'sapwood_live_baseline{instance="young",score="rmse"}', values: 1x12}
      - {series: 'sapwood_live_rows{instance="young",state="scored"}', values: 50x12}
      - {series: 'sapwood_live_rows{instance="young",state="waiting"}', values: 5000x12}
      - {series: 'sapwood_drift{instance="bad",column="amount"}', values: 4x12}
      - {series: 'sapwood_drift{instance="bad",column="hour"}', values: 0.02x12}
      - {series: 'sapwood_drift_rows{instance="bad"}', values: 2000x12}
      - {series: 'sapwood_drift{instance="young",column="amount"}', values: 0.3x12}
      - {series: 'sapwood_drift_rows{instance="young"}', values: 100x12}
      - {series: 'sapwood_errors_total{instance="bad"}', values: 0+20x12}
      - {series: 'sapwood_requests_total{instance="bad",route="/predict",status="422"}', values: 0+20x12}
      - {series: 'sapwood_requests_total{instance="bad",route="/predict",status="200"}', values: 0+80x12}
      - {series: 'sapwood_errors_total{instance="good"}', values: 0+1x12}
      - {series: 'sapwood_requests_total{instance="good",route="/predict",status="200"}', values: 0+99x12}
    alert_rule_test:
      - alertname: SapwoodNoBetterThanAConstant
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: bad, score: log_loss}
            exp_annotations: {summary: "By log_loss, the model does no better than a constant answer."}
      - alertname: SapwoodDrift
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: bad, column: amount}
            exp_annotations: {summary: "Requests differ from the model's rows in amount."}
      - alertname: SapwoodErrors
        eval_time: 1h
        exp_alerts:
          - exp_labels: {instance: bad}
            exp_annotations: {summary: Over 5% of the requests are refused or fail.}

  - interval: 5m
    input_series:
      - {series: 'sapwood_publishing{instance="held",state="held"}', values: 1x24}
      - {series: 'sapwood_publishing{instance="held",state="live"}', values: 0x24}
      - {series: 'sapwood_model_age_seconds{instance="held"}', values: 0+300x24}
      - {series: 'sapwood_publishing{instance="bad",state="held"}', values: 0x24}
      - {series: 'sapwood_publishing{instance="bad",state="live"}', values: 1x24}
      - {series: 'sapwood_model_age_seconds{instance="bad"}', values: 0+300x24}
      - {series: 'sapwood_publishing{instance="good",state="live"}', values: 1x24}
      - {series: 'sapwood_model_age_seconds{instance="good"}', values: 1x24}
    alert_rule_test:
      - alertname: SapwoodNotPublishing
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: held, state: held}
            exp_annotations: {summary: "The predictor is held, so no change to the table is served."}
      - alertname: SapwoodStale
        eval_time: 2h
        exp_alerts:
          - exp_labels: {instance: bad}
            exp_annotations:
              summary: The served file is over an hour old. Is the follower running, and does the file load?

  - interval: 5m
    input_series:
      - {series: 'sapwood_prediction_count{instance="bad"}', values: 0+1000x330}
      - {series: 'sapwood_prediction_sum{instance="bad"}', values: 0+20x300 6020+1x29}
      - {series: 'sapwood_prediction_count{instance="good"}', values: 0+1000x330}
      - {series: 'sapwood_prediction_sum{instance="good"}', values: 0+20x300 6020+22x29}
    alert_rule_test:
      - alertname: SapwoodPredictionsMoved
        eval_time: 27h
        exp_alerts:
          - exp_labels: {instance: bad}
            exp_annotations: {summary: The mean prediction is far from what it was a day ago.}
