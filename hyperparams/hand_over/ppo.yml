# Laid over ppo's preset with --init-from, unless -conf is given. Steps that suit a blank network undo a trained one.
learning_rate: lin_1e-4
target_kl: 0.02
ent_coef: 0.0
