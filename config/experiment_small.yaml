# `posefusion experiment small`: the paper's studies in miniature, for two CPU cores. See docs/experiments.md.
seeds: [0, 1, 2]
simulation: {site_seed: 21, size: 14, width: 320, height: 240, rate: 10, seconds: 15, exposure: 0.01, noise: 3}

train:
  robot:
    drive: {motion: survey, seconds: 45}
    fusion: {drive_seed: 2, seconds: 50}
  handheld:
    drive: {drive_seed: 3, motion: handheld, seconds: 45}
    fusion: {drive_seed: 4, motion: handheld, seconds: 50}

test:
  clear: {drive_seed: 11}
  four walls: {drive_seed: 12, absorbers: 4, objects: 4}
  labyrinth: {drive_seed: 13, labyrinth: true, objects: 4}
  calm walk: {drive_seed: 14, motion: handheld}
  brisk walk: {drive_seed: 15, motion: handheld, gait: brisk}

pretraining:
  - {drive_seed: 5, motion: survey, seconds: 45, rate: 5, absorbers: 2, exposure: 0, noise: 0, mount_yaw: 90}

absolute:
  SfM: {model: sfm}
  # The lookup alone errs by millimetres. This makes it about as coarse as the paper's best.
  coarse SfM: {model: sfm, noise_metres: 0.1, noise_degrees: 1, noise_memory: 0.5}
  # The paper's td-posenet needs a GPU. Random first weights need no download.
  APR: {model: anchored, weights: random, image_width: 96, anchors: 128, steps: 80, validations: 1, apr_output: raw}
  APR pre-trained: {model: anchored, weights: random, image_width: 96, anchors: 128, steps: 80, validations: 1, apr_output: raw, pretrained: true}

relative:
  RPR: {model: flow-lstm, pretrained: false, steps: 80, learning_rate: 0.005, schedule: linear, validations: 1}
  RPR pre-trained: {model: flow-lstm, steps: 80, learning_rate: 0.001, schedule: linear, validations: 1}
  flow-gru: {model: flow-gru}

fusion:
  PGO: {model: pgo}
  paper head: {model: trnn, head: paper, steps: 300, batch: 32}
  offset head: {model: trnn, head: offset, steps: 300, batch: 32}
  default: {model: trnn}
  cells: {model: [trnn, gru], head: offset, timesteps: [3, 15], steps: 300, batch: 32}

studies:
  Table 3:
    train: robot
    test: [clear, four walls]
    absolute: [SfM, APR, APR pre-trained]
    relative: [RPR, RPR pre-trained]
    fusion: [PGO, paper head]
    rows: [absolute, relative]
    columns: fusion
  Pre-training:
    train: robot
    test: [clear, four walls]
    absolute: coarse SfM
    relative: [RPR, RPR pre-trained]
    fusion: [PGO, paper head, offset head]
    rows: relative
    columns: fusion
  Train by test:
    absolute: [SfM, coarse SfM]
    relative: flow-gru
    fusion: [PGO, default]
    seeds: 0
    rows: train
    columns: test
  Train by test, trained heads:
    absolute: coarse SfM
    relative: flow-gru
    fusion: [paper head, offset head]
    rows: train
    columns: test
  Cells:
    train: robot
    test: [clear, four walls]
    absolute: coarse SfM
    relative: flow-gru
    fusion: cells
    seeds: 0
    rows: fusion.timesteps
    columns: fusion.model
  Conditions:
    train: robot
    absolute: SfM
    relative: flow-gru
    fusion: default
    seeds: 0
    rows: condition
    columns: heading
