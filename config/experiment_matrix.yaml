# `posefusion experiment matrix`: the paper's 8 x 11 train-by-test matrix with the shipped models, for two CPU cores.
# It needs the sim extra. Drives with one drive_seed have their walls and objects in the same places.
simulation: {site_seed: 22, size: 24, rate: 23, seconds: 30, exposure: 0.01, noise: 3}

train:
  clear: {drive_seed: 1, route_seed: 101, rate: 8, seconds: 100, motion: survey}
  walls, objects: {drive_seed: 2, route_seed: 102, rate: 8, seconds: 100, absorbers: 4, objects: 8, motion: survey}
  walls: {drive_seed: 3, route_seed: 103, rate: 8, seconds: 100, absorbers: 4, motion: survey}
  calm walk: {drive_seed: 3, route_seed: 104, rate: 8, seconds: 100, absorbers: 4, motion: handheld}
  brisk walk: {drive_seed: 3, route_seed: 105, rate: 8, seconds: 100, absorbers: 4, motion: handheld, gait: brisk}
  objects: {drive_seed: 6, route_seed: 106, rate: 8, seconds: 100, objects: 8, motion: survey}
  labyrinth: {drive_seed: 6, route_seed: 107, rate: 8, seconds: 100, objects: 8, labyrinth: true, motion: survey}
  labyrinth, walls: {drive_seed: 6, route_seed: 108, rate: 8, seconds: 100, objects: 8, labyrinth: true, absorbers: 4, motion: survey}

test:
  clear: {drive_seed: 1, route_seed: 301}
  one wall: {drive_seed: 3, route_seed: 302, absorbers: 1}
  two walls: {drive_seed: 3, route_seed: 303, absorbers: 2}
  three walls: {drive_seed: 3, route_seed: 304, absorbers: 3}
  walls, objects: {drive_seed: 2, route_seed: 305, absorbers: 4, objects: 8}
  walls: {drive_seed: 3, route_seed: 306, absorbers: 4}
  calm walk: {drive_seed: 3, route_seed: 307, absorbers: 4, motion: handheld}
  brisk walk: {drive_seed: 3, route_seed: 308, absorbers: 4, motion: handheld, gait: brisk}
  objects: {drive_seed: 6, route_seed: 309, objects: 8}
  labyrinth: {drive_seed: 6, route_seed: 310, objects: 8, labyrinth: true}
  labyrinth, walls: {drive_seed: 6, route_seed: 311, objects: 8, labyrinth: true, absorbers: 4}

absolute:
  SfM: {model: sfm}

relative:
  flow-gru: {model: flow-gru}

fusion:
  default: {model: trnn}
  PGO: {model: pgo}

studies:
  Train by test: {rows: test, columns: train}
