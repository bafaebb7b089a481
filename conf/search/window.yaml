# @package _global_
defaults:
  - shared/optuna
  - override /model: window

hydra:
  sweeper:
    params:
      model.learning_rate: tag(log, interval(0.0005, 0.01))
      model.table_learning_rate: tag(log, interval(0.02, 0.4))
      model.dropout: interval(0, 0.4)
      model.rare_dropout: interval(1, 10)
      model.hidden: choice(150, 300, 600)
