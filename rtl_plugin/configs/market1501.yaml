# Market-1501 on the standard protocol, sized for a CPU. Weights trained on it are for research only.
model:
  name: rtl_resnet18

data:
  sources: [market1501]
  height: 128
  width: 48
  workers: 0
  transforms: [random_flip, box_jitter, lighting]
  save_dir: log/market1501

sampler:
  num_instances: 4

loss:
  name: contrastive
  contrastive: {weight_c: 1, weight_n: 1, weight_x: 1}

train:
  optim: adamw
  weight_decay: 0.05
  batch_size: 64
  steps_per_epoch: 50

rtl:
  epochs: [1, 1, 1, 27]  # Stages: head; units; head and units; all weights.
  lr: [0.002, 0.001, 0.001, 0.0007]
  cosine: true

test:
  dist_metric: cosine
