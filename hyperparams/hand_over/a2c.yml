# Overrides a2c's preset with --init-from, unless -conf is given. Large updates would undo the trained network.
learning_rate: lin_3e-5
n_steps: 64
ent_coef: 0.0
use_rms_prop: false  # RMSprop's first updates are ten times too large
