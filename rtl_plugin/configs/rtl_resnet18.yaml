# The method of the RTL paper on a small backbone: identity loss and four stages, in about a minute on a CPU.
model:
  name: rtl_resnet18

data:
  sources: [mot_crops]
  height: 96
  width: 32
  workers: 0
  transforms: [random_flip, box_jitter, lighting]
  save_dir: log/rtl_resnet18

sampler:
  train_sampler: RandomIdentitySampler
  num_instances: 2

train:
  optim: adam
  batch_size: 32
  steps_per_epoch: 60

rtl:
  epochs: [1, 1, 2, 2]  # Stages: head; units; head and units; all weights.
  lr: [0.002, 0.001, 0.001, 0.0002]
  cosine: true

test:
  dist_metric: cosine
