# @package _global_
defaults:
  - shared/optuna
  - override /model: fast

hydra:
  sweeper:
    params:
      model.table_learning_rate: tag(log, interval(0.05, 0.4))
      model.rare_dropout: interval(0, 6)
