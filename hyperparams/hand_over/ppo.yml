# Overrides ppo's preset with --init-from, unless -conf is given. Large updates would undo the trained network.
learning_rate: lin_1e-4
target_kl: 0.02
ent_coef: 0.0
