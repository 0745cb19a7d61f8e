# `posefusion experiment paper`: the paper's scenarios, simulated, and all its studies. See docs/experiments.md.
# Drives are shorter than the paper's, and training takes a tenth of its steps. It needs a GPU and the extras
# sim, train and compare. Drives with one drive_seed have their walls and objects in the same places.
seeds: [0, 1, 2]
simulation: {site_seed: 21, size: 44, rate: 23, seconds: 120, exposure: 0.01, noise: 3}

train:
  train 1 clear:
    drive: {drive_seed: 1, route_seed: 101, seconds: 300, motion: survey}
    fusion: {drive_seed: 1, route_seed: 201, seconds: 300}
  train 2 walls, objects:
    drive: {drive_seed: 2, route_seed: 102, seconds: 300, absorbers: 4, objects: 8, motion: survey}
    fusion: {drive_seed: 2, route_seed: 202, seconds: 300, absorbers: 4, objects: 8}
  train 3 walls:
    drive: {drive_seed: 3, route_seed: 103, seconds: 300, absorbers: 4, motion: survey}
    fusion: {drive_seed: 3, route_seed: 203, seconds: 300, absorbers: 4}
  train 4 calm walk:
    drive: {drive_seed: 3, route_seed: 104, seconds: 300, absorbers: 4, motion: handheld}
    fusion: {drive_seed: 3, route_seed: 204, seconds: 300, absorbers: 4, motion: handheld}
  train 5 brisk walk:
    drive: {drive_seed: 3, route_seed: 105, seconds: 300, absorbers: 4, motion: handheld, gait: brisk}
    fusion: {drive_seed: 3, route_seed: 205, seconds: 300, absorbers: 4, motion: handheld, gait: brisk}
  train 6 objects:
    drive: {drive_seed: 6, route_seed: 106, seconds: 300, objects: 8, motion: survey}
    fusion: {drive_seed: 6, route_seed: 206, seconds: 300, objects: 8}
  train 7 labyrinth:
    drive: {drive_seed: 6, route_seed: 107, seconds: 300, objects: 8, labyrinth: true, motion: survey}
    fusion: {drive_seed: 6, route_seed: 207, seconds: 300, objects: 8, labyrinth: true}
  train 8 labyrinth, walls:
    drive: {drive_seed: 6, route_seed: 108, seconds: 300, objects: 8, labyrinth: true, absorbers: 4, motion: survey}
    fusion: {drive_seed: 6, route_seed: 208, seconds: 300, objects: 8, labyrinth: true, absorbers: 4}

test:
  test 1 clear: {drive_seed: 1, route_seed: 301}
  test 2 one wall: {drive_seed: 3, route_seed: 302, absorbers: 1}
  test 3 two walls: {drive_seed: 3, route_seed: 303, absorbers: 2}
  test 4 three walls: {drive_seed: 3, route_seed: 304, absorbers: 3}
  test 5 walls, objects: {drive_seed: 2, route_seed: 305, absorbers: 4, objects: 8}
  test 6 walls: {drive_seed: 3, route_seed: 306, absorbers: 4}
  test 7 calm walk: {drive_seed: 3, route_seed: 307, absorbers: 4, motion: handheld}
  test 8 brisk walk: {drive_seed: 3, route_seed: 308, absorbers: 4, motion: handheld, gait: brisk}
  test 9 objects: {drive_seed: 6, route_seed: 309, objects: 8}
  test 10 labyrinth: {drive_seed: 6, route_seed: 310, objects: 8, labyrinth: true}
  test 11 labyrinth, walls: {drive_seed: 6, route_seed: 311, objects: 8, labyrinth: true, absorbers: 4}

# As in the paper: seven black walls, and three fisheye cameras that face forwards, left and right.
pretraining:
  - {drive_seed: 9, motion: survey, seconds: 300, absorbers: 7, fisheye: 140}
  - {drive_seed: 9, motion: survey, seconds: 300, absorbers: 7, fisheye: 140, mount_yaw: 90}
  - {drive_seed: 9, motion: survey, seconds: 300, absorbers: 7, fisheye: 140, mount_yaw: -90}

absolute:
  SfM: {model: sfm}
  APR: {model: td-posenet, steps: 15000, apr_output: raw}
  APR pre-trained: {model: td-posenet, steps: 15000, apr_output: raw, pretrained: true}

relative:
  RPR: {model: flow-lstm, steps: 15000, pretrained: false}
  RPR pre-trained: {model: flow-lstm, steps: 15000}
  flow-gru: {model: flow-gru}

fusion:
  none: {model: none}
  PGO: {model: pgo}
  TRNN: {model: trnn, head: paper, timesteps: 15, units: 10, layers: 2, steps: 7500}
  default: {model: trnn}
  cells:
    model: [lstm, gru, mgu, ran, sru, qrnn, trnn, cfn]
    head: paper
    layers: [1, 2]
    timesteps: [3, 6, 10, 15, 25]
    units: [3, 5, 10, 20, 50]
    steps: 7500
  # The 17 comparison networks, grouped by the sizes that they have.
  fixed sizes:
    model: [resnet, rescnn, omniscalecnn]
    head: paper
    timesteps: [5, 10, 15, 25]
    steps: 7500
  by filters:
    model: [fcn, xceptiontime, xcm]
    head: paper
    timesteps: [5, 10, 15, 25]
    units: [16, 32, 64, 128]
    steps: 7500
  by filters and depth:
    model: [tcn, inceptiontime]
    head: paper
    timesteps: [5, 10, 15, 25]
    units: [16, 32, 64, 128]
    layers: [3, 4, 5, 6]
    steps: 7500
  wavelets:
    model: [mwdn]
    head: paper
    timesteps: [8, 10, 15, 25]  # It halves its window three times.
    units: [16, 32, 64, 128]
    layers: [3, 4, 5, 6]
    steps: 7500
  with cells:
    model: [lstm-fcn, gru-fcn, mlstm-fcn]
    head: paper
    timesteps: [5, 10, 15, 25]
    units: [3, 5, 10]
    steps: 7500
  by width and layers:
    model: [tst, tsit, tsperceiver, tssequencerplus, gmlp]
    head: paper
    timesteps: [5, 10, 15, 25]
    units: [32, 64, 128, 256]
    layers: [2, 3, 4, 5]
    steps: 7500

studies:
  Table 3:
    train: train 3 walls
    test: test 6 walls
    relative: [RPR, RPR pre-trained]
    fusion: [none, PGO, TRNN]
    rows: [absolute, relative]
    columns: fusion
  Tables 5 to 7:
    relative: RPR pre-trained
    fusion: [none, PGO, TRNN]
    rows: test
    columns: train
  The defaults:
    absolute: SfM
    relative: flow-gru
    fusion: default
    rows: test
    columns: train
  Figures 17 and 18:
    train: train 3 walls
    test: test 6 walls
    absolute: SfM
    relative: RPR pre-trained
    fusion: cells
    rows: [fusion.model, fusion.timesteps]
    columns: [fusion.layers, fusion.units]
  Figure 19, robot:
    train: train 3 walls
    test: test 6 walls
    absolute: SfM
    relative: RPR pre-trained
    fusion: [PGO, TRNN, fixed sizes, by filters, by filters and depth, wavelets, with cells, by width and layers]
    seeds: 0
    rows: [fusion.model, fusion.timesteps]
    columns: [fusion.layers, fusion.units]
  Figure 19, handheld:
    train: train 4 calm walk
    test: test 7 calm walk
    absolute: SfM
    relative: RPR pre-trained
    fusion: [PGO, TRNN, fixed sizes, by filters, by filters and depth, wavelets, with cells, by width and layers]
    seeds: 0
    rows: [fusion.model, fusion.timesteps]
    columns: [fusion.layers, fusion.units]
  Figures 22 and 23:
    train: train 4 calm walk
    absolute: SfM
    relative: flow-gru
    fusion: [none, default]
    rows: condition
    columns: heading
