# `posefusion experiment findings`: every fusion network under one budget, 300 steps of 32 examples. See docs/experiments.md.
# It needs the extras sim, train and compare.
seeds: [0, 1, 2]
simulation: {site_seed: 21, size: 14, width: 320, height: 240, rate: 10, seconds: 30, exposure: 0.01, noise: 3}

train:
  robot:
    drive: {motion: survey, seconds: 45}
    fusion: {drive_seed: 2, seconds: 180}

test:
  clear: {drive_seed: 11}
  four walls: {drive_seed: 12, absorbers: 4, objects: 4}
  labyrinth: {drive_seed: 13, labyrinth: true, objects: 4}

absolute:
  # The lookup alone errs by millimetres. This makes it about as coarse as the paper's best.
  coarse: {model: sfm, noise_metres: 0.1, noise_degrees: 1, noise_memory: 0.5}

relative:
  RPR: {model: flow-lstm}

fusion:
  shipped: {model: [kalman, pgo-causal, pgo, trnn]}
  tuned PGO: {model: [pgo-causal, pgo], steps: 100}
  cells: {model: [trnn, lstm, gru, mgu, ran, sru, qrnn, cfn], head: [paper, offset], layers: [1, 2], steps: 300, batch: 32}
  windows: {model: trnn, head: [paper, offset], timesteps: [3, 6, 10, 15, 25], steps: 300, batch: 32}
  units: {model: trnn, head: [paper, offset], units: [3, 5, 10, 50], steps: 300, batch: 32}
  networks:
    model: [fcn, tcn, resnet, rescnn, inceptiontime, xceptiontime, omniscalecnn, lstm-fcn, gru-fcn, mlstm-fcn,
            tst, tsit, tsperceiver, tssequencerplus, mwdn, xcm, gmlp]
    head: offset
    steps: 300
    batch: 32

studies:
  Shipped models: {fusion: shipped, seeds: 0, rows: train, columns: fusion.model}
  Tuned PGO: {fusion: tuned PGO, rows: train, columns: fusion.model}
  Cells: {fusion: cells, rows: fusion.model, columns: [fusion.head, fusion.layers]}
  Timesteps: {fusion: windows, rows: fusion.head, columns: fusion.timesteps}
  Units: {fusion: units, rows: fusion.head, columns: fusion.units}
  Comparison networks: {fusion: networks, rows: fusion.model, columns: train}
