# wandb sweep examples/wandb-sweep.yaml, then the wandb agent command that it prints.
program: train.py
command: ["${env}", "${interpreter}", "${program}", "logger=wandb", "${args_no_hyphens}"]
method: bayes
metric: {name: dev/f1, goal: maximize}
run_cap: 20
parameters:
  model.learning_rate: {distribution: log_uniform_values, min: 0.0005, max: 0.01}
  model.table_learning_rate: {distribution: log_uniform_values, min: 0.02, max: 0.4}
  model.dropout: {min: 0.0, max: 0.4}
