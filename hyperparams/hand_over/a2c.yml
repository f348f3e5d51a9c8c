# Laid over a2c's preset with --init-from, unless -conf is given. Steps that suit a blank network undo a trained one.
learning_rate: lin_3e-5
n_steps: 64
ent_coef: 0.0
use_rms_prop: false  # its first steps are ten times too long
