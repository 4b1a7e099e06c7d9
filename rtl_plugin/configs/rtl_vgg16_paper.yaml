# "Residual Transfer Learning for Multiple Object Tracking" as published: 30,000 steps of 128 crops. It needs a GPU.
# To reproduce the paper's training set, create it with `rtl crops --literal`.
model:
  name: rtl_vgg16

data:
  sources: [mot_crops]
  height: 128
  width: 64
  transforms: [random_flip]
  save_dir: log/rtl_vgg16_paper

sampler:
  train_sampler: RandomIdentitySampler
  num_instances: 2

loss:
  name: softmax
  softmax: {label_smooth: false}

train:
  optim: sgd
  batch_size: 128  # 64 identities.
  steps_per_epoch: 500  # N in the paper.

rtl:
  epochs: [10, 10, 20, 20]  # Stages: head; units; head and units; all weights.
  lr: [0.1, 0.1, 0.01, 0.0001]

test:
  normalize_feature: true
  eval_freq: 10
