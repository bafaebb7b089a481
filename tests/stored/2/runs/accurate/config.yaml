seed: 0
output_dir: accurate
threads: null
model:
  _target_: cws.models.Accurate
  keep_repeats: false
  teacher: null
  dimension: 8
  width: 16
  hidden: 16
  batch_size: 1536
  learning_rate: 0.005
  table_learning_rate: 0.03
  dropout: 0.3
  feature_dropout: 0.05
  rare_dropout: 4.0
  min_count: 2
  frozen_vectors: null
  list_dropout: 0.5
text:
  fold: true
  patterns: true
  simplify: false
init: null
pretrained:
  rows: null
  checkpoint: null
  vectors: null
data:
  _target_: cws.corpus.sources.Files
  raw: null
  raw_spaces: null
  words: null
  encoding: utf-8
  words_encoding: utf-8
  column: null
  train: train.txt
  dev: null
  test: null
  format: auto
trainer:
  accelerator: auto
  devices: 1
  num_nodes: 1
  strategy: auto
  precision: auto
  max_epochs: 1
  max_steps: -1
  limit_train_batches: null
  log_every_n_steps: 100
  enable_progress_bar: true
  checkpoint_seconds: 60
logger:
  _target_: cws.runs.loggers.Csv
choices:
  logger: csv
  trainer: default
  lm: feature
  pretrained: none
  scenario: '3'
  model: accurate
  data: files
