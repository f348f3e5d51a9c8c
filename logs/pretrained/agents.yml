# The agents that come with Canter. `enjoy` plays the first that matches. utils/pretrained.py writes the scores.
- name: aida
  title: Aida follows waypoints
  algo: td3
  env: AidaBullet-v0
  commands:
  - canter train --algo td3 --env AidaBullet-v0 --seed 0
  episodes: 10
  score: 3016.0
- name: driver
  title: A car drives from its camera
  algo: sac
  env: DriveBullet-v0
  commands:
  - canter vae collect --env DriveBullet-v0 -n 5000 -o frames/
  - canter vae train --folder frames/ -o vae.safetensors --num-threads 1
  - canter train --algo sac --env DriveBullet-v0 -vae vae.safetensors --seed 0
  episodes: 3
  score: 797.7
- name: pick-place
  title: A gripper picks and places
  algo: ddpg
  env: PickPlaceBullet-v0
  commands:
  - canter train --algo ddpg --env PickPlaceBullet-v0 --skillset pick_place --look-ahead -n 80000 --seed 0
  measure: success
  episodes: 50
  score: 1.0
- name: sensor-tasking
  title: A telescope chooses what to look at
  algo: marwil
  env: SensorTasking-v0
  commands:
  - canter record --env SensorTasking-v0 --policy greedy --epsilon 0.25 --episodes 1000 -o data/
  - canter train --algo marwil --env SensorTasking-v0 --dataset data/ --seed 0
  measure: steps
  episodes: 100
  score: 14.2
- name: walker
  title: Walker2D runs
  algo: tqc
  env: Walker2DBulletEnv-v0
  commands:
  - canter train --algo tqc --env Walker2DBulletEnv-v0 -conf tqc-gsde --seed 0
  episodes: 3
  score: 2748.0
- name: cheetah
  title: HalfCheetah runs
  algo: tqc
  env: HalfCheetahBulletEnv-v0
  commands:
  - canter train --algo tqc --env HalfCheetahBulletEnv-v0 -conf tqc-gsde --seed 0
  episodes: 3
  score: 2894.0
- name: humanoid
  title: MuJoCo's Humanoid runs
  algo: tqc
  env: Humanoid-v5
  extra: mujoco
  commands:
  - canter train --algo tqc --env Humanoid-v5 --seed 3
  episodes: 5
  score: 9100.0
- name: pong
  title: Pong from pixels
  algo: ppo
  env: PongNoFrameskip-v4
  extra: atari
  commands:
  - canter train --algo ppo --env PongNoFrameskip-v4 -conf atari-quick --seed 0
  episodes: 3
  score: 20.0
