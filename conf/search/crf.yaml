# @package _global_
defaults:
  - shared/optuna
  - override /model: crf

hydra:
  sweeper:
    params:
      model.c: tag(log, interval(0.001, 10))
      model.min_count: choice(1, 2, 3)
      model.max_iterations: choice(5, 10, 20)
