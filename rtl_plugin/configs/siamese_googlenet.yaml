# "Siamese Neural Network Based Appearance Model for Multi-Target Tracking": only the contrastive loss, without stages.
model:
  name: siamese_googlenet

data:
  sources: [mot_crops]
  height: 139  # Also a valid size for siamese_inception_v3.
  width: 75
  workers: 0
  transforms: [random_flip, box_jitter, lighting]
  save_dir: log/siamese

sampler:
  num_instances: 4
  same_scene: 8  # Most negative pairs then come from one video.

loss:
  name: contrastive
  contrastive: {margin: 1}

train:
  optim: adam
  lr: 0.0001
  lr_scheduler: cosine
  batch_size: 32
  steps_per_epoch: 50
  max_epoch: 40

test:
  normalize_feature: true
