# The training config of `rtl adapt`, which sets the data, the model and the input size itself.
data:
  sources: [mot_crops]
  combineall: true
  workers: 0
  transforms: [random_flip, box_jitter, background, occlusion, lighting, low_resolution]

sampler:
  num_instances: 4
  same_scene: 16

loss:
  name: contrastive
  contrastive: {weight_c: 1, weight_n: 1, temperature: 0.1}

train:
  optim: adam
  weight_decay: 0
  batch_size: 64
  steps_per_epoch: 50

rtl:
  epochs: [4, 0, 0, 0]  # Stage 1 only: with few people, training the head alone is best (docs/papers.md).
  lr: [0.003, 0.0001, 0.0001, 0.0001]
  cosine: true
