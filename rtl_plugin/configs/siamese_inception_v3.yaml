# Only the contrastive loss of the Siamese paper, on Inception v3, sized for a CPU. docs/papers.md has its results.
model:
  name: siamese_inception_v3_small

data:
  sources: [mot_crops]
  height: 139
  width: 75
  workers: 0
  transforms: [random_flip, box_jitter, new_people, background, occlusion, new_camera, lighting, low_resolution]
  save_dir: log/siamese_inception_v3

sampler:
  num_instances: 2
  same_scene: 8  # Most negative pairs then come from one video.

loss:
  name: contrastive
  contrastive: {margin: 1.4}  # Slightly below the distance between orthogonal unit vectors.

train:
  optim: adam
  lr: 0.0004
  weight_decay: 0
  lr_scheduler: cosine
  batch_size: 32
  steps_per_epoch: 50
  max_epoch: 10

test:
  normalize_feature: true
