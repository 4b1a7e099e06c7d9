# The recipe of the bundled embedder. docs/model-card.md has the commands.
model:
  name: rtl_resnet18_parts

data:
  sources: [mot_crops]
  combineall: true  # Also trains on the test identities, so the printed mAP is not a held-out score.
  height: 96
  width: 40
  workers: 0
  transforms: [random_flip, box_jitter, new_people, background, occlusion, new_camera, lighting, low_resolution]
  save_dir: log/bundled

sampler:
  num_instances: 3
  same_scene: 10

loss:
  name: contrastive
  contrastive: {weight_c: 0, weight_n: 1, temperature: 0.1}

train:
  optim: adamw
  weight_decay: 0.05
  batch_size: 60
  steps_per_epoch: 50

rtl:
  epochs: [4, 0, 0, 16]  # Stages: head; units; head and units; all weights.
  lr: [0.005, 0.001, 0.001, 0.0005]
  cosine: true

test:
  dist_metric: cosine
