# @package _global_
defaults:
  - shared/optuna
  - override /model: accurate

hydra:
  sweeper:
    params:
      model.learning_rate: tag(log, interval(0.001, 0.01))
      model.table_learning_rate: tag(log, interval(0.01, 0.15))
      model.dropout: interval(0.1, 0.5)
      model.hidden: choice(64, 96, 128)
