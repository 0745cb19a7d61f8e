# `posefusion experiment apr`: every APR network's raw error in one simulated hall. See docs/apr.md.
# It needs a GPU and the extras sim and train.
simulation: {site_seed: 21, size: 24, rate: 10, seconds: 60, exposure: 0.01, noise: 3}

train:
  survey: {drive_seed: 1, route_seed: 101, motion: survey, seconds: 120, rate: 23}

test:
  same route: {drive_seed: 1, route_seed: 101, motion: survey, seconds: 120, rate: 5, light: 0.8}
  new route: {drive_seed: 3}
  changed: {drive_seed: 3, stock_changed: 0.4, light: 0.6}

absolute:
  papers:
    model: [posenet, bv-posenet, lstm-posenet, nadam-posenet, vnlstm, td-posenet]
    weights: random
    steps: 8000
    apr_output: raw
  default: {model: anchored, weights: [random, imagenet], steps: 2000, apr_output: raw}

relative:
  shipped: {model: flow-gru}

fusion:
  none: {model: none}

studies:
  The papers' networks: {absolute: papers, rows: absolute.model, columns: test}
  The default: {absolute: default, rows: absolute.weights, columns: test}
