# How a person drives each env in `canter teleop` and `train --teleop`. docs/driving.md explains the fields.
# A takeover_reward is at most the return of the env's worst episode. DriveBullet-v0 has its own failure_reward().

DriveBullet-v0:
  actions:
    - &steering {name: steering, less: left, more: right, axis: 0, seconds: 0.5}
    - {name: throttle, more: up, rest: -1, axis: 1, invert: true, seconds: 1.0}
QuadrupedBullet-v0: &commands  # for a trained agent. Positive is to the left.
  actions:
    - {name: forward, less: down, more: up, axis: 1, invert: true, seconds: 0.5}
    - {name: left, less: d, more: a, axis: 2, invert: true, seconds: 0.5}
    - {name: turn left, less: right, more: left, axis: 0, invert: true, seconds: 0.3}
QuadrupedMujoco-v0: *commands
CarRacing-v3:
  takeover_reward: -200  # 1,000 steps at -0.1, and -100 for leaving the field
  actions:
    - *steering
    - {name: gas, more: up, axis: 1, invert: true}
    - {name: brake, more: down, axis: 1}
LunarLander-v3:
  takeover_reward: -1500  # a crash costs 100, but speed, tilt and fuel can cost far more before it
  actions:
    - {name: nothing}
    - {name: left engine, key: left, button: 4}
    - {name: main engine, key: up, button: 6}
    - {name: right engine, key: right, button: 5}
MountainCar-v0:
  takeover_reward: -200  # 200 steps at -1
  actions:
    - {name: left, key: left, button: 4}
    - {name: nothing}
    - {name: right, key: right, button: 5}
MountainCarContinuous-v0:
  takeover_reward: -100  # 999 steps at -0.1
  actions:
    - {name: force, less: left, more: right, axis: 0}
Pendulum-v1:
  takeover_reward: -3300  # 200 steps at -16.3
  actions:
    - {name: torque, less: left, more: right, axis: 0}
