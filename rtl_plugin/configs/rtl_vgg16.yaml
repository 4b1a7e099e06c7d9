# RTL-VGG on a CPU: half the paper's input size, and pair losses in place of its identity loss.
# This is the recipe of examples/rtl_vgg16.safetensors. docs/papers.md has its results.
model:
  name: rtl_vgg16_small
  tap: pool4  # The paper tracks with this layer.

data:
  sources: [mot_crops]
  height: 64
  width: 32
  workers: 0
  transforms: [random_flip, box_jitter, new_people, background, occlusion, new_camera, lighting, low_resolution]
  save_dir: log/rtl_vgg16

sampler:
  num_instances: 2
  same_scene: 8

loss:
  name: contrastive
  contrastive: {weight_c: 1, weight_n: 1, temperature: 0.1}

train:
  optim: adam
  weight_decay: 0.00001
  batch_size: 32
  steps_per_epoch: 25

rtl:
  epochs: [2, 2, 16, 0]  # Stages: head; units; head and units; all weights.
  lr: [0.001, 0.0005, 0.0005, 0.00005]
  cosine: true

test:
  batch_size: 32
  normalize_feature: true
