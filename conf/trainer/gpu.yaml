defaults: [default, _self_]
accelerator: gpu
precision: auto  # ours: mixed precision on a GPU, 32 bits on a CPU
