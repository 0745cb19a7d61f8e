# Presets of `posefusion train apr --model NAME`. Options and a --preset file override them.
anchored: {optimizer: adamw, learning_rate: 4.0e-3, weight_decay: 0.01}

# Ott et al.
td-posenet: {steps: 150000, batch: 50, optimizer: adam, learning_rate: 1.0e-4, schedule: constant, max_gradient: 0.0}

# Li et al.; 8000 steps are their 500 epochs of King's College. They state no limit on the gradient, and no loss:
# a beta of 7 on distances is Ott's 50 on their squares.
posenet: &sgd {steps: 8000, batch: 75, optimizer: sgd, learning_rate: 5.0e-4, max_gradient: 100.0, beta: 7.0}
bv-posenet: *sgd
lstm-posenet: *sgd
nadam-posenet: &nadam {steps: 8000, batch: 75, optimizer: nadam, learning_rate: 5.0e-4, max_gradient: 0.0, beta: 7.0}
vnlstm: *nadam
