# @package _global_
lm:
  hidden: 300
  context: null
  both_directions: false
  statistics: false
  feature_dropout: 0.0
  transductive: true
  keep_repeats: true
